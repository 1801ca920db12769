# Blurs a picture with the bundle of make_model.py, calling libclonx through ccall. It reads and
# writes binary PPM, which needs no package:
#
#     julia blur.jl blur.clonx photo.ppm blurred.ppm

const libclonx = "libclonx"
const Handle = Ptr{Cvoid}
const CLONX_U8 = 6

# The fields that this program needs. `size` tells libclonx where they end.
struct Tensor
    size::UInt64
    dtype::Int32
    rank::Int32
    bytes::UInt64
    dims::Ptr{Int64}
    name::Ptr{Cchar}
    host::Ptr{Cvoid}
end

function check(failure::Handle)
    failure == C_NULL && return
    message = unsafe_string(@ccall libclonx.clonx_error_message(failure::Handle)::Cstring)
    @ccall libclonx.clonx_error_free(failure::Handle)::Cvoid
    error(message)
end

# Julia's arrays are column-major, so 3 × width × height here is [height, width, 3] to clonx.
function blur(session::Handle, picture::Array{UInt8,3})
    dims = Int64[reverse(size(picture))...]
    GC.@preserve dims picture begin
        input = Tensor(sizeof(Tensor), CLONX_U8, 3, sizeof(picture), pointer(dims), C_NULL, pointer(picture))
        check(@ccall libclonx.clonx_set_input(session::Handle, 0::Int32, input::Ref{Tensor})::Handle)
    end
    check(@ccall libclonx.clonx_run(session::Handle)::Handle)
    blurred = similar(picture)
    bytes = sizeof(blurred)
    check(@ccall libclonx.clonx_read_output(session::Handle, 0::Int32, blurred::Ptr{UInt8}, bytes::UInt64)::Handle)
    return blurred
end

function read_ppm(path)
    data = read(path)
    header = match(r"^P6\s+(?:#.*\n)*(\d+)\s+(\d+)\s+255\s", String(map(byte -> byte & 0x7f, first(data, 512))))
    header === nothing && error("$path is not a binary PPM of 8 bits")
    return reshape(data[sizeof(header.match)+1:end], 3, parse.(Int, header.captures)...)
end

function main(bundle, source, destination)
    device, model, session = Ref(C_NULL), Ref(C_NULL), Ref(C_NULL)
    try
        check(@ccall libclonx.clonx_device_open(C_NULL::Cstring, device::Ref{Handle})::Handle)
        check(@ccall libclonx.clonx_model_open(device[]::Handle, bundle::Cstring, C_NULL::Handle, model::Ref{Handle})::Handle)
        check(@ccall libclonx.clonx_session_create(model[]::Handle, C_NULL::Handle, session::Ref{Handle})::Handle)
        blurred = blur(session[], read_ppm(source))
        write(destination, "P6\n$(size(blurred, 2)) $(size(blurred, 3))\n255\n", blurred)
    finally
        @ccall libclonx.clonx_session_close(session[]::Handle)::Cvoid
        @ccall libclonx.clonx_model_close(model[]::Handle)::Cvoid
        @ccall libclonx.clonx_device_close(device[]::Handle)::Cvoid
    end
end

length(ARGS) == 3 || error("usage: blur.jl BUNDLE IN.ppm OUT.ppm")
main(ARGS...)
