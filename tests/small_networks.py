"""Small ResNet, MobileNetV2 and MiniLM models, spelled as PyTorch's exporters spell them."""

import numpy as np
from harness import make_model, port
from onnx import TensorProto, helper, numpy_helper

# "published" is the TorchScript exporter at opset 11, which wrote many files that are in use.
OPSETS = {"published": 11, "torchscript": 17, "dynamo": 20}
IMAGE_SHAPE = (2, 3, 38, 30)
CLASSES = 11
VOCABULARY = 50
MAX_TOKENS = 40
HEADS = 3
HEAD_SIZE = 8
HIDDEN = HEADS * HEAD_SIZE
LAYERS = 2
LOWEST = np.finfo(np.float32).min
INT64 = np.iinfo(np.int64)


class Builder:
    """Values are names. An operand that is not a name becomes a literal."""

    def __init__(self, style):
        self.style = style
        self.nodes = []
        self.weights = {}
        self.random = np.random.default_rng(0)

    def add(self, operator, *operands, **attributes):
        inputs = [x if isinstance(x, str) else self.literal(x) for x in operands]
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def initializer(self, value):
        value = np.asarray(value)
        name = f"weight_{len(self.weights)}"
        self.weights[name] = value.astype(np.float32) if value.dtype.kind == "f" else value
        return name

    def literal(self, value):
        name = self.initializer(value)
        if self.style == "dynamo":
            return name
        return self.add("Constant", value=numpy_helper.from_array(self.weights.pop(name)))

    def normal(self, deviation, *shape):
        return self.initializer(self.random.normal(0, deviation, shape))

    def scales(self, count):
        return self.initializer(self.random.uniform(0.6, 1.4, count))

    def finish(self, inputs, output_shape):
        output = port(self.nodes[-1].output[0], shape=output_shape)
        return make_model(self.nodes, inputs, [output], self.weights, OPSETS[self.style])


class ConvBuilder(Builder):
    def conv(self, x, inputs, outputs, size=1, stride=1, groups=1):
        """With its BatchNorm: a node after TorchScript here, already folded after dynamo."""
        shape = (outputs, inputs // groups, size, size)
        weight = self.normal(np.sqrt(2 / np.prod(shape[1:])), *shape)
        bias = self.normal(0.3, outputs)
        geometry = {
            "dilations": [1, 1],
            "group": groups,
            "kernel_shape": [size, size],
            "pads": [size // 2] * 4,
            "strides": [stride, stride],
        }
        if self.style == "dynamo":
            return self.add("Conv", x, weight, bias, auto_pad="NOTSET", **geometry)
        x = self.add("Conv", x, weight, **geometry)
        statistics = self.normal(0.3, outputs), self.scales(outputs)
        scale = self.scales(outputs)
        return self.add("BatchNormalization", x, scale, bias, *statistics, epsilon=1e-3)

    def relu6(self, x):
        return self.add("Clip", x, 0.0, 6.0)

    def bottleneck(self, x, inputs, width, stride):
        y = self.add("Relu", self.conv(x, inputs, width))
        y = self.add("Relu", self.conv(y, width, width, 3, stride))
        y = self.conv(y, width, 4 * width)
        if stride != 1 or inputs != 4 * width:
            x = self.conv(x, inputs, 4 * width, stride=stride)
        return self.add("Relu", self.add("Add", y, x))

    def inverted_residual(self, x, inputs, outputs, expansion, stride):
        width = inputs * expansion
        y = x if expansion == 1 else self.relu6(self.conv(x, inputs, width))
        y = self.relu6(self.conv(y, width, width, 3, stride, groups=width))
        y = self.conv(y, width, outputs)
        return self.add("Add", x, y) if stride == 1 and inputs == outputs else y

    def classifier(self, x, channels):
        if self.style == "dynamo":
            x = self.add("ReduceMean", x, [-1, -2], keepdims=1)
            x = self.add("Reshape", x, [IMAGE_SHAPE[0], channels], allowzero=1)
        else:
            x = self.add("Flatten", self.add("GlobalAveragePool", x), axis=1)
        weight = self.normal(channels**-0.5, CLASSES, channels)
        self.add("Gemm", x, weight, self.normal(0.3, CLASSES), alpha=1.0, beta=1.0, transB=1)
        return self.finish([port("image", shape=IMAGE_SHAPE)], [IMAGE_SHAPE[0], CLASSES])


def resnet(style):
    b = ConvBuilder(style)
    x = b.add("Relu", b.conv("image", 3, 8, 7, 2))
    x = b.add("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2], ceil_mode=0)
    x = b.bottleneck(x, 8, 8, 1)
    x = b.bottleneck(x, 32, 8, 1)
    x = b.bottleneck(x, 32, 12, 2)
    return b.classifier(x, 48)


def mobilenet(style):
    b = ConvBuilder(style)
    x = b.relu6(b.conv("image", 3, 16, 3, 2))
    x = b.inverted_residual(x, 16, 8, 1, 1)
    x = b.inverted_residual(x, 8, 12, 6, 2)
    x = b.inverted_residual(x, 12, 12, 6, 1)
    return b.classifier(b.relu6(b.conv(x, 12, 40)), 40)


class BertBuilder(Builder):
    def unsqueeze(self, x, *axes):
        if self.style == "dynamo":
            return self.add("Unsqueeze", x, list(axes))
        for axis in axes:
            if self.style == "published":
                x = self.add("Unsqueeze", x, axes=[axis])
            else:
                x = self.add("Unsqueeze", x, [axis])
        return x

    def size(self, x, axis):
        """A dimension as a vector of one element."""
        if self.style == "dynamo":
            return self.add("Shape", x, start=axis, end=axis + 1)
        return self.unsqueeze(self.add("Gather", self.add("Shape", x), axis, axis=0), 0)

    def reshape_tokens(self, x, *tail):
        """To [batch, sequence, *tail]. Later exports let Reshape infer the first of the tail."""
        first = tail[0] if self.style == "published" else -1
        sizes = [self.size(x, 0), self.size(x, 1), [first], *([n] for n in tail[1:])]
        options = {"allowzero": 1} if self.style == "dynamo" else {}
        return self.add("Reshape", x, self.add("Concat", *sizes, axis=0), **options)

    def linear(self, x, inputs, outputs):
        product = self.add("MatMul", x, self.normal(inputs**-0.5, inputs, outputs))
        operands = [product, self.normal(0.1, outputs)]
        return self.add("Add", *(operands if self.style == "dynamo" else operands[::-1]))

    def layer_norm(self, x):
        scale, bias = self.scales(HIDDEN), self.normal(0.1, HIDDEN)
        if self.style != "published":
            return self.add("LayerNormalization", x, scale, bias, axis=-1, epsilon=1e-12)
        centred = self.add("Sub", x, self.add("ReduceMean", x, axes=[-1]))
        variance = self.add("ReduceMean", self.add("Pow", centred, 2.0), axes=[-1])
        x = self.add("Div", centred, self.add("Sqrt", self.add("Add", variance, 1e-12)))
        return self.add("Add", self.add("Mul", x, scale), bias)

    def gelu(self, x):
        if self.style == "dynamo":
            return self.add("Gelu", x, approximate="none")
        gate = self.add("Add", self.add("Erf", self.add("Div", x, np.sqrt(2))), 1.0)
        return self.add("Mul", self.add("Mul", x, gate), 0.5)

    def embeddings(self):
        all_positions = self.initializer(np.arange(MAX_TOKENS)[None])
        positions = self.add("Slice", all_positions, [0], self.size("input_ids", 1), [1], [1])
        words = self.add("Gather", self.normal(1, VOCABULARY, HIDDEN), "input_ids")
        types = self.add("Gather", self.normal(1, 2, HIDDEN), "token_type_ids")
        places = self.add("Gather", self.normal(1, MAX_TOKENS, HIDDEN), positions)
        return self.layer_norm(self.add("Add", self.add("Add", words, types), places))

    def indices(self, x, axis, *new_axes):
        count = self.add("Squeeze", self.size(x, axis))
        return self.unsqueeze(self.add("Range", 0, count, 1), *new_axes)

    def index_by_gather(self, mask, rows, keys):
        offsets = self.add("Add", keys, self.add("Mul", rows, self.size(mask, 1)))
        picked = self.add("Gather", self.add("Flatten", mask, axis=2), offsets, axis=0)
        return self.add("Reshape", self.add("Reshape", picked, [-1]), self.add("Shape", offsets))

    def index_by_gather_nd(self, mask, rows, keys):
        shape = self.add("Shape", self.add("Max", rows, keys))
        pair = [self.unsqueeze(self.add("Expand", index, shape), -1) for index in (rows, keys)]
        return self.add("GatherND", mask, self.add("Concat", *pair, axis=-1))

    def expand_mask(self, mask):
        """torch.Tensor.expand(batch, -1, sequence, sequence)."""
        batch, tokens = self.size("input_ids", 0), self.size("attention_mask", 1)
        shape = self.add("Concat", batch, [-1], tokens, tokens, axis=0)
        one = numpy_helper.from_array(np.ones(1, np.int64))
        ones = self.add("ConstantOfShape", self.add("Shape", shape), value=one)
        kept = self.add("Equal", shape, self.add("Mul", ones, -1))
        return self.add("Expand", mask, self.add("Where", kept, ones, shape))

    def additive_mask(self):
        if self.style == "published":
            mask = self.add("Cast", self.unsqueeze("attention_mask", 1, 2), to=TensorProto.FLOAT)
            return self.add("Mul", self.add("Sub", 1.0, mask), LOWEST)
        mask = self.add("Cast", "attention_mask", to=TensorProto.BOOL)
        rows = self.indices("input_ids", 0, 1, 2, 3)
        queries = self.indices("input_ids", 1, 0, 1, 3)
        keys = self.indices(mask, 1, 0, 1, 2)
        every_query = self.add("And", True, self.add("GreaterOrEqual", queries, 0))
        if self.style == "dynamo":
            visible = self.add("And", every_query, self.index_by_gather_nd(mask, rows, keys))
            return self.add("Where", visible, 0.0, LOWEST)
        visible = self.add("And", every_query, self.index_by_gather(mask, rows, keys))
        return self.add("Where", self.expand_mask(visible), [0.0], [-np.inf])

    def heads(self, x, order):
        x = self.reshape_tokens(self.linear(x, HIDDEN, HIDDEN), HEADS, HEAD_SIZE)
        return self.add("Transpose", x, perm=order)

    def transposed_keys(self, x):
        if self.style != "dynamo":
            return self.heads(x, [0, 2, 3, 1])
        keys = self.heads(x, [0, 2, 1, 3])
        shape = self.add("Shape", keys)
        outer = self.add("Slice", shape, [INT64.min], [-2])
        tokens = self.add("Slice", shape, [-2], [-1])
        width = self.add("Slice", shape, [-1], [INT64.max])
        keys = self.add("Reshape", keys, self.add("Concat", [-1], tokens, width, axis=0))
        keys = self.add("Transpose", keys, perm=[0, 2, 1])
        return self.add("Reshape", keys, self.add("Concat", outer, width, tokens, axis=0))

    def attention_weights(self, queries, keys, mask):
        if self.style == "published":
            scores = self.add("Div", self.add("MatMul", queries, keys), np.sqrt(HEAD_SIZE))
            return self.add("Softmax", self.add("Add", scores, mask), axis=3)
        scaled = [self.add("Mul", x, HEAD_SIZE**-0.25) for x in (queries, keys)]
        weights = self.add("Softmax", self.add("Add", self.add("MatMul", *scaled), mask), axis=-1)
        return self.add("Where", self.add("IsNaN", weights), 0.0, weights)

    def layer(self, x, mask):
        queries, values = self.heads(x, [0, 2, 1, 3]), self.heads(x, [0, 2, 1, 3])
        weights = self.attention_weights(queries, self.transposed_keys(x), mask)
        y = self.add("Transpose", self.add("MatMul", weights, values), perm=[0, 2, 1, 3])
        y = self.linear(self.reshape_tokens(y, HIDDEN), HIDDEN, HIDDEN)
        x = self.layer_norm(self.add("Add", y, x))
        y = self.linear(self.gelu(self.linear(x, HIDDEN, 4 * HIDDEN)), 4 * HIDDEN, HIDDEN)
        return self.layer_norm(self.add("Add", y, x))


def minilm(style):
    b = BertBuilder(style)
    mask = b.additive_mask()
    x = b.embeddings()
    for _ in range(LAYERS):
        x = b.layer(x, mask)
    names = ("input_ids", "attention_mask", "token_type_ids")
    inputs = [port(name, np.int64, ["batch", "sequence"]) for name in names]
    return b.finish(inputs, ["batch", "sequence", HIDDEN])


def image_inputs():
    """Large enough that ReLU6 clips at both ends."""
    return {"image": np.random.default_rng(1).normal(0, 2, IMAGE_SHAPE).astype(np.float32)}


def text_inputs(batch, tokens):
    """The first row is full, the last holds one token, and the rest of each is padding."""
    random = np.random.default_rng(1)
    lengths = np.linspace(tokens, 1, batch).round()
    return {
        "input_ids": random.integers(VOCABULARY, size=(batch, tokens)),
        "attention_mask": (np.arange(tokens) < lengths[:, None]).astype(np.int64),
        "token_type_ids": random.integers(2, size=(batch, tokens)),
    }
