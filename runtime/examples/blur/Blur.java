// Blurs a picture with the bundle of make_model.py, calling libclonx through JNA:
//
//     java -cp /usr/share/java/jna.jar Blur.java blur.clonx photo.png blurred.png

import com.sun.jna.Library;
import com.sun.jna.Memory;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import com.sun.jna.Structure;
import com.sun.jna.ptr.PointerByReference;
import java.awt.image.BufferedImage;
import java.awt.image.DataBufferByte;
import java.io.File;
import java.io.IOException;
import java.util.Map;
import javax.imageio.ImageIO;

public class Blur {
    static final int CLONX_U8 = 6;

    // The fields that this program needs. `size` tells libclonx where they end.
    @Structure.FieldOrder({"size", "dtype", "rank", "bytes", "dims", "name", "host"})
    public static class Tensor extends Structure {
        public long size;
        public int dtype, rank;
        public long bytes;
        public Pointer dims, name, host;
    }

    public interface Clonx extends Library {
        Pointer clonx_device_open(String selector, PointerByReference device);
        Pointer clonx_model_open(Pointer device, String path, Pointer options, PointerByReference model);
        Pointer clonx_session_create(Pointer model, Pointer options, PointerByReference session);
        Pointer clonx_set_input(Pointer session, int index, Tensor tensor);
        Pointer clonx_run(Pointer session);
        Pointer clonx_read_output(Pointer session, int index, byte[] host, long capacity);
        void clonx_session_close(Pointer session);
        void clonx_model_close(Pointer model);
        void clonx_device_close(Pointer device);
        String clonx_error_message(Pointer error);
        void clonx_error_free(Pointer error);
    }

    static final Clonx C = Native.load("clonx", Clonx.class, Map.of(Library.OPTION_STRING_ENCODING, "UTF-8"));

    static void check(Pointer error) throws IOException {
        if (error != null) {
            String message = C.clonx_error_message(error);
            C.clonx_error_free(error);
            throw new IOException(message);
        }
    }

    static void blur(Pointer session, BufferedImage picture) throws IOException {
        byte[] pixels = ((DataBufferByte) picture.getRaster().getDataBuffer()).getData();
        try (Memory dims = new Memory(3 * Long.BYTES); Memory host = new Memory(pixels.length)) {
            dims.write(0, new long[] {picture.getHeight(), picture.getWidth(), 3}, 0, 3);
            host.write(0, pixels, 0, pixels.length);
            Tensor input = new Tensor();
            input.size = input.size();
            input.dtype = CLONX_U8;
            input.rank = 3;
            input.bytes = pixels.length;
            input.dims = dims;
            input.host = host;
            check(C.clonx_set_input(session, 0, input));
        }
        check(C.clonx_run(session));
        check(C.clonx_read_output(session, 0, pixels, pixels.length));
    }

    public static void main(String[] args) throws IOException {
        if (args.length != 3) {
            throw new IllegalArgumentException("usage: Blur BUNDLE IN.png OUT.png");
        }
        BufferedImage original = ImageIO.read(new File(args[1]));
        var picture = new BufferedImage(original.getWidth(), original.getHeight(), BufferedImage.TYPE_3BYTE_BGR);
        picture.getGraphics().drawImage(original, 0, 0, null);

        var device = new PointerByReference();
        var model = new PointerByReference();
        var session = new PointerByReference();
        try {
            check(C.clonx_device_open(null, device));
            check(C.clonx_model_open(device.getValue(), args[0], null, model));
            check(C.clonx_session_create(model.getValue(), null, session));
            blur(session.getValue(), picture);
        } finally {
            C.clonx_session_close(session.getValue());
            C.clonx_model_close(model.getValue());
            C.clonx_device_close(device.getValue());
        }
        ImageIO.write(picture, "png", new File(args[2]));
    }
}
