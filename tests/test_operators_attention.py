"""Attention, rotary embeddings and Einsum over symbolic dimensions, against ONNX Runtime."""

import numpy as np
import pytest
from cases import Cases
from onnx.reference import ReferenceEvaluator


def test_attention_with_a_cache_that_may_be_empty():
    c = Cases(23)
    q, k, v = c.input("b", "n", 16), c.input("b", "n", 8), c.input("b", "n", 6)
    past = c.input("b", 2, "p", 4), c.input("b", 2, "p", 3)
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    c.add("Attention", q, k, v, None, *past, outputs=3, is_causal=1, **heads)
    mask = c.input("b", 1, "n", "t")
    shown = {"softcap": 1.5, "scale": 0.3, "qk_matmul_output_mode": 3}
    c.add("Attention", q, k, v, mask, *past, outputs=4, **shown, **heads)
    c.check(
        {"b": 2, "n": 3, "p": 0, "t": 3},
        {"b": 1, "n": 1, "p": 5, "t": 6},
        {"b": 3, "n": 4, "p": 9, "t": 13},
    )


def test_a_query_that_sees_no_key_gives_zeros():
    c = Cases(24)
    q, k, v = c.input(2, 2, 3, 4), c.input(2, 2, 5, 4), c.input(2, 2, 5, 4)
    visible = np.tri(3, 5, -1, dtype=bool)
    c.add("Attention", q, k, v, c.given(visible))
    c.add("Attention", q, k, v, c.given(np.where(visible, 0, -np.inf).astype(np.float32)))
    c.add("Attention", q, k, v, None, None, None, c.given(np.array([0, 4])))
    c.check()


def test_causal_attention_over_a_padded_cache():
    c = Cases(24)
    q, k, v = c.input(2, 2, 3, 4), c.input(2, 2, 6, 4), c.input(2, 2, 6, 4)
    c.add("Attention", q, k, v, None, None, None, c.given(np.array([3, 5])), is_causal=1)
    c.check()


def test_rotary_embedding():
    c = Cases(23)
    positions = c.input("b", "n", dtype=np.int64, low=0, high=9)
    whole = c.weight(9, 4), c.weight(9, 4), positions
    c.add("RotaryEmbedding", c.input("b", 3, "n", 8), *whole)
    part = {"num_heads": 2, "rotary_embedding_dim": 4}
    x, angles = c.input("b", "n", 16), (c.input("b", "n", 2), c.input("b", "n", 2))
    c.add("RotaryEmbedding", x, *angles, **part)
    c.add("RotaryEmbedding", x, *angles, interleaved=1, **part)
    c.check({"b": 2, "n": 5}, {"b": 1, "n": 1})


def test_a_position_outside_the_table_fails_the_run():
    c = Cases(23)
    table = c.weight(4, 2)
    c.add("RotaryEmbedding", c.input(1, 1, 2, 4), table, table, c.given(np.array([[0, -1]])))
    c.assert_refused("RotaryEmbedding.*position lies outside")


def test_einsum():
    c = Cases()
    a, b, square = c.input("b", "m", 4), c.input("b", 4, "n"), c.input("m", "m")
    c.add("Einsum", a, b, equation="bij, bjk -> bki")
    c.add("Einsum", a, b, equation="...ij,...jk")
    c.add("Einsum", a, c.input(1, 4, 2), equation="...ij,...jk->k...")
    c.add("Einsum", square, a, b, equation="hi,bij,bjk->hk")
    c.add("Einsum", square, a, equation="ii,bij->bij")
    c.add("Einsum", square, equation="ii")
    c.add("Einsum", a, equation="cab")
    c.add("Einsum", c.input(3, dtype=np.int64, high=9), c.input(2, dtype=np.int64), equation="j,i")
    c.check({"b": 2, "m": 3, "n": 5}, {"b": 1, "m": 6, "n": 1})


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij", "one term for each input"),
        ("ij,jk,k", "one term for each input"),
        ("ij,jk->ii", "appear once"),
        ("ij,jk->z", "an input's"),
        ("ijk,jk", "rank must be 3"),
        ("i..j,jk", "malformed"),
        ("ij,kj", "cannot broadcast"),
    ],
)
def test_bad_equations_are_refused(equation, message):
    c = Cases()
    c.add("Einsum", c.input(2, 3), c.input(3, 4), equation=equation)
    c.assert_refused(message)


def test_mixers_with_a_state_at_any_length():
    c = Cases(27)
    q, k, v = (c.input("b", "n", width, low=-0.5, high=0.5) for width in (16, 8, 6))
    gates = c.input("b", "n", 8, high=0), c.input("b", "n", 1, low=0, high=1)
    heads = {"q_num_heads": 4, "kv_num_heads": 2, "outputs": 2}
    c.add("LinearAttention", q, k, v, c.input("b", 2, 4, 3), *gates, **heads)
    conv = c.input("b", 3, "n"), c.weight(3, 1, 4), c.weight(3), c.input("b", 3, 3)
    c.add("CausalConvWithState", *conv, activation="silu", outputs=2)
    c.check(
        {"b": 2, "n": 1},
        {"b": 1, "n": 9},
        oracle=lambda model, inputs: ReferenceEvaluator(model).run(None, inputs),
    )
