"""Describes all that programs may rely on, one fact a line. A later version only adds lines."""

import dataclasses
import enum
import inspect
import json
import re

import clonx as package
from harness import BUILD, ROOT, clonx
from harness_install import call

HEADERS = [ROOT / "runtime/include/clonx.h", ROOT / "compiler/include/clonx_compiler.h"]
LIBRARIES = [BUILD / "libclonx.so", BUILD / "libclonx-compiler.so"]
SCHEMA = ROOT / "runtime" / "bundle.proto"


def header_text():
    return re.sub(r"/\*.*?\*/", "", "".join(path.read_text() for path in HEADERS), flags=re.DOTALL)


def without_name(declaration):
    return " ".join(re.sub(r"(?<=[ *])\w+$", "", declaration.strip()).split())


def functions():
    """Those that the headers declare and the shared libraries export."""
    exported = call("nm", "-D", "--defined-only", *LIBRARIES).split()
    pattern = r"^CLONX_API ([^(]*?)(\w+)\(([^)]*)\);"
    for result, name, parameters in re.findall(pattern, header_text(), re.MULTILINE):
        if name in exported:
            types = ", ".join(map(without_name, parameters.split(",")))
            yield f"function {name}({types}) -> {result.strip()}"


def layouts(scratch):
    """The constants, and each field's offset on a 64-bit host, as the C compiler sees them."""
    text = header_text()
    facts = {f"constant {name} =": name for name in re.findall(r"(CLONX_\w+) =", text)}
    for struct, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", text, re.DOTALL):
        for field in body.split(";")[:-1]:
            name = re.search(r"(?<=\(\*)\w+|\w+$", field)[0]  # the first is a callback's
            facts[f"field {struct}.{name}: {without_name(field)} at"] = (
                f"offsetof({struct}, {name})"
            )
    prints = "".join(f'printf("{fact} %d\\n", (int){value});' for fact, value in facts.items())
    includes = "".join(f"#include <{name}.h>\n" for name in ("clonx_compiler", "stddef", "stdio"))
    program = scratch / "layouts"
    source = f"{includes}int main(void) {{ {prints} }}"
    folders = [f"-I{path.parent}" for path in HEADERS]
    call("cc", *folders, "-xc", "-", "-o", program, input=source)
    return call(program).splitlines()


def manifest_fields():
    text = re.sub(r"//.*", "", SCHEMA.read_text())
    for name, body in re.findall(r"(?:message|enum) (\w+) \{(.*?)\}", text, re.DOTALL):
        for field in body.split(";")[:-1]:
            yield f"manifest {name}: {' '.join(field.split())}"


def options():
    for command in re.findall(r"^  (\w+) ", clonx("--help").stdout, re.MULTILINE):
        for option in re.findall(r"^  (-[\w-]+)", clonx(command, "--help").stdout, re.MULTILINE):
            yield f"option {command} {option}"


def targets():
    listed = re.search(r"--target LIST +some of (.*)", clonx("compile", "--help").stdout)[1]
    return [f"target {name}" for name in re.split(r", | and ", listed)]


def keys(path, value):
    if isinstance(value, list):
        for item in value:
            yield from keys(f"{path}[]", item)
    elif isinstance(value, dict) and not path.endswith(".shapes"):
        for key, item in value.items():
            yield from keys(f"{path}.{key}", item)
    elif value is not None:
        kinds = {bool: "boolean", str: "string", dict: "object"}
        yield f"json {path}: {kinds.get(type(value), 'number')}"


def json_keys(release):
    def report(*words):
        return json.loads(clonx(*words, "--json").stdout)

    state = release / "state.clonx"
    timing = ["--runs", 1, "--warmup", 0, "--profile"]
    here = next(device["index"] for device in report("devices") if device["default"])
    yield from keys("devices", report("devices", "--test", "--device", here, "--plan", "portable"))
    yield from keys("inspect model", report("inspect", release / "tuned.onnx"))
    yield from keys("inspect bundle", report("inspect", state))
    yield from keys("inspect bundle", report("inspect", release / "tuned.clonx"))
    yield from keys("bench", report("bench", release / "tuned.clonx", *timing))
    model, stats = map(json.loads, call(BUILD / "tools" / "print_reports", state).splitlines())
    del model["rejected_plans"]  # some devices have none; the tuned bundle shows them on all
    yield from keys("clonx_model_describe", model)
    yield from keys("clonx_session_stats", stats)


def parameters(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if parameter.kind >= parameter.KEYWORD_ONLY else f"parameter {position}"
        is_optional = parameter.default is not parameter.empty
        yield f"python {name}: {place} {parameter.name}"
        yield from [f"python {name}: optional {parameter.name}"] * is_optional


def python_class(name, kind):
    if issubclass(kind, Exception):
        yield from (f"python {name}: is a {base.__name__}" for base in kind.__mro__[1:-3])
    elif issubclass(kind, enum.Enum):
        yield from (f"python {name}.{member.name} = {member.value}" for member in kind)
    else:
        fields = [field for field in kind.__annotations__ if not field.startswith("_")]
        yield from (f"python {name}.{field}" for field in fields)
        for method, function in inspect.getmembers(kind, inspect.isfunction):
            is_constructor = method == "__init__" and not dataclasses.is_dataclass(kind)
            if is_constructor or not method.startswith("_"):
                yield from parameters(f"{name}.{method}", function)


def python_names():
    for name in package.__all__:
        member = getattr(package, name)
        yield f"python {name}"
        if inspect.isclass(member):
            yield from python_class(name, member)
        elif inspect.isfunction(member):
            yield from parameters(name, member)


def describe(release, scratch):
    """The reports are made from the bundles in the folder `release`."""
    return {
        *functions(),
        *layouts(scratch),
        *manifest_fields(),
        *options(),
        *targets(),
        *json_keys(release),
        *python_names(),
    }
