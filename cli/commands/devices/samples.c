#include "cli/commands/devices/samples.h"

static const char elementwise[] =
    "symbol N 1:131:999; input %x: f32[N, 68]; input %z: f32[68, N]\n"
    "map [i:N, j:68] { v = %x[i, j] * 3.0\n"
    "  %y: f32[N, 68] at [i, j] = erf(v) + tanh(v) * exp(v) / sqrt(2.0 + sin(v)) }\n"
    "map [i:N, j:68] { %t: f32[N, 68] at [i, j] = %z[j, i] }\n"
    "output \"maths\" %y; output \"transposed\" %t";

static const char reductions[] =
    "input %x: f32[19, 1000]\n"
    "reduce [i:19] over [j:1000] { top = max %x[i, j]; total = sum exp(%x[i, j] - top)\n"
    "  %y: f32[19, 1000] at [i, j] = exp(%x[i, j] - top) / total }\n"
    "reduce [j:1000] over [i:19] { total = sum %x[i, j]; %sums: f32[1000] at [j] = total }\n"
    "output \"softmax\" %y; output \"column sums\" %sums";

static const char convolution[] =
    "input %x: f32[2, 16, 23, 23]; const %w: f32[40, 16, 3, 3] = random\n"
    "const %v: f32[72, 40] = random\n"
    "contract [n:2, f:40, y:23, x:23] over [c:16, r:3, s:3] {\n"
    "  inside = 1 <= y + r && y + r < 24 && 1 <= x + s && x + s < 24\n"
    "  a = dot select(inside, %x[n, c, y + r - 1, x + s - 1], 0.0), %w[f, c, r, s]\n"
    "  %h: f32[2, 40, 23, 23] at [n, f, y, x] = max(a, 0.0) }\n"
    "contract [n:2, f:72, y:23, x:23] over [c:40] { a = dot %h[n, c, y, x], %v[f, c]\n"
    "  %y: f32[2, 72, 23, 23] at [n, f, y, x] = a }\n"
    "output \"y\" %y";

static const char products[] =
    "input %x: f32[130, 264]; input %row: f32[264]\n"
    "const %w: f32[264, 136] = random; const %q: i8[136, 264] = random\n"
    "contract [i:130, j:136] over [k:264] { a = dot %x[i, k], %w[k, j]\n"
    "  %y: f32[130, 136] at [i, j] = a }\n"
    "contract [j:136] over [k:264] { a = dot %row[k], f32(%q[j, k]) * 0.125\n"
    "  %z: f32[136] at [j] = a }\n"
    "output \"matrices\" %y; output \"matrix and vector\" %z";

static const char attention[] =
    "input %q: f32[3, 70, 64]; input %k: f32[3, 90, 64]; input %v: f32[3, 90, 64]\n"
    "contract [h:3, m:70, n:90] over [d:64] { a = dot %q[h, m, d], %k[h, n, d]\n"
    "  %s: f32[3, 70, 90] at [h, m, n] = a * 0.35 }\n"
    "reduce [h:3, m:70] over [n:90] { top = max %s[h, m, n]; total = sum exp(%s[h, m, n] - top)\n"
    "  %p: f32[3, 70, 90] at [h, m, n] = exp(%s[h, m, n] - top) / total }\n"
    "contract [h:3, m:70, f:64] over [n:90] { a = dot %p[h, m, n], %v[h, n, f]\n"
    "  %y: f32[3, 70, 64] at [h, m, f] = a }\n"
    "output \"y\" %y";

static const char indices[] =
    "input %n: i64[3, 700]; const %table: f32[16] = random; fault 0 \"an index is out of range\"\n"
    "map [r:3, i:700] { %y: f32[3, 700] at [r, i] = %table[checked(index(%n[r, i]) + 8, 16, 0)] }\n"
    "scan [r:3] over [i:700] { total = sum %n[r, i]; %sums: i64[3, 700] at [r, i] = total }\n"
    "sort [r:3] over [i:700] { key = max %n[r, i]; %order: i32[3, 700] at [r, i] = key }\n"
    "output \"looked up\" %y; output \"running sums\" %sums; output \"order\" %order";

/* Each quotient is an integer or halfway between two, so one wrong bit shows. */
static const char quotients[] =
    "input %x: f32[64, 64]; input %z: f32[64, 64]\n"
    "map [i:64, j:64] { n = floor(%x[i, j] * 200.0); d = floor(abs(%z[i, j]) * 200.0) + 1.0\n"
    "  %f: i32[64, 64] at [i, j] = i32(floor(n * d / d))\n"
    "  %c: i32[64, 64] at [i, j] = i32(n * 41.0 / 41.0)\n"
    "  %r: i32[64, 64] at [i, j] = i32(round((n + 0.5) * d / d)) }\n"
    "output \"floor\" %f; output \"cast\" %c; output \"round\" %r";

/* Bytes of both signs, over their whole range. The first is a convolution, padded with a zero
 * point. */
static const char integer_products[] =
    "input %x: f32[150, 48]; const %w: i8[80, 3, 48] = random(-128, 128)\n"
    "const %v: i8[72, 80] = random(-128, 128)\n"
    "map [i:150, c:48] { %q: u8[150, 48] at [i, c] = u8(i32(%x[i, c] * 1000.0)) }\n"
    "contract [i:150, f:80] over [r:3, c:48] {\n"
    "  a = dot i32(select(1 <= i + r && i + r < 151, %q[i + r - 1, c], u8(7))), i32(%w[f, r, c])\n"
    "  %h: i8[150, 80] at [i, f] = i8(a) }\n"
    "contract [i:150, f:72] over [c:80] { a = dot i32(%h[i, c]), i32(%v[f, c])\n"
    "  %y: i32[150, 72] at [i, f] = a }\n"
    "output \"y\" %y";

/* One token of a language model: a normalisation, quantised weights, and a few queries. */
static const char decoding[] =
    "input %x: f32[1, 608]; const %w: i8[192, 608] = random(-128, 128)\n"
    "input %k: f16[2, 333, 32]; input %v: f16[2, 333, 32]\n"
    "reduce [i:1] over [c:608] { squares = sum %x[i, c] * %x[i, c]\n"
    "  %n: f32[1, 608] at [i, c] = %x[i, c] / sqrt(squares) }\n"
    "contract [j:192] over [c:608] { a = dot %n[0, c], f32(%w[j, c]) * 0.01\n"
    "  %q: f32[192] at [j] = a }\n"
    "contract [h:2, m:3, n:333] over [d:32] { a = dot %q[h * 96 + m * 32 + d], f32(%k[h, n, d])\n"
    "  %s: f32[2, 3, 333] at [h, m, n] = a }\n"
    "reduce [h:2, m:3] over [n:333] { top = max %s[h, m, n]; total = sum exp(%s[h, m, n] - top)\n"
    "  %p: f32[2, 3, 333] at [h, m, n] = exp(%s[h, m, n] - top) / total }\n"
    "contract [h:2, m:3, f:32] over [n:333] { a = dot %p[h, m, n], f32(%v[h, n, f])\n"
    "  %y: f32[2, 3, 32] at [h, m, f] = a }\n"
    "output \"y\" %y";

const struct sample_graph sample_graphs[] = {
    {"elementwise", .text = elementwise},
    {"reductions", .text = reductions},
    {"products", .text = products},
    {"convolution", .text = convolution},
    {"attention", .text = attention},
    {"decoding", .text = decoding},
    {"indices", .text = indices},
    {"quotients", .text = quotients},
    {"integer products", PRECISION_FP32, integer_products, TYPE_I8},
    {"products in fp16", PRECISION_FP16, products, TYPE_F16},
    {"convolution in fp16", PRECISION_FP16, convolution, TYPE_F16},
    {"attention in fp16", PRECISION_FP16, attention, TYPE_F16},
    {"products in tf32", PRECISION_TF32, products, TYPE_F32},
    {"convolution in tf32", PRECISION_TF32, convolution, TYPE_F32},
};

const int sample_graph_count = COUNT_OF(sample_graphs);
