"""Transforms, products, attention, rankings and losses. The oracle is ONNX Runtime."""

import numpy as np
import pytest

from testkit.onnx_single import Fixed, Single, floats, pick, seeded, sizes
from tosa_lower.errors import InvalidNetworkError, LimitError


@seeded(24)
def test_dft(rng):
    (is_inverse, is_onesided), rank = pick(rng, (0, 0), (0, 1), (1, 0)), pick(rng, 2, 3)
    parts = 1 if is_onesided else pick(rng, 1, 2)
    x, axis = floats(rng, *sizes(rng, rank, 2, 8), parts), pick(rng, 1, -2)
    length = pick(rng, None, Fixed(pick(rng, 4, 5, 8, 10)))
    options = {"inverse": is_inverse, "onesided": is_onesided}
    if pick(rng, 17, 20) == 17:
        Single("DFT", x, length, opset=17, axis=axis, **options).check()
    else:
        Single("DFT", x, length, pick(rng, None, Fixed(axis)), opset=20, **options).check()


@pytest.mark.parametrize("length", [None, 3, 8, 13])
def test_dft_to_a_real_signal(length):
    """The oracle is NumPy."""
    x = floats(np.random.default_rng(0), 2, 5, 2)
    expected = np.float32(np.fft.irfft(x[..., 0] + 1j * x[..., 1], length)[..., None])
    Single("DFT", x, length and Fixed(length), inverse=1, onesided=1).check([expected])


def test_a_transform_has_a_limit():
    with pytest.raises(LimitError, match="9000 points"):
        Single("DFT", np.ones((1, 9000, 1), np.float32)).ours()


@seeded(8)
def test_stft(rng):
    length, is_onesided = pick(rng, 4, 6, 7, 8), pick(rng, 0, 1)
    window = pick(rng, None, floats(rng, length), Fixed(floats(rng, length)))
    given = Fixed(length) if window is None else pick(rng, None, Fixed(length))
    x, step = floats(rng, 2, 21, 1), Fixed(pick(rng, 1, 3, 9))
    Single("STFT", x, step, window, given, onesided=is_onesided).check()


def test_stft_of_a_complex_signal():
    """The oracle is NumPy."""
    x = floats(np.random.default_rng(0), 2, 12, 2)
    spectra = np.fft.fft((x[..., 0] + 1j * x[..., 1]).reshape(2, 2, 6))
    expected = np.float32(np.stack([spectra.real, spectra.imag], -1))
    Single("STFT", x, Fixed(6), None, Fixed(6), onesided=0).check([expected])


@pytest.mark.parametrize("periodic", [0, 1])
@pytest.mark.parametrize("name", ["Blackman", "Hamming", "Hann"])
def test_windows(name, periodic):
    Single(f"{name}Window", Fixed(17), periodic=periodic).check()


@seeded(6)
def test_mel_weight_matrix(rng):
    counts = pick(rng, 5, 40, 80), pick(rng, 16, 400, 512), 16000
    edges = rng.uniform(0, 300), rng.uniform(3000, 8000)
    Single("MelWeightMatrix", *map(Fixed, counts), *(Fixed(x, np.float32) for x in edges)).check()


EQUATIONS = {
    "ij,jk": [(2, 3), (3, 4)],
    "bhqd, bhkd -> bhqk": [(2, 3, 4, 5), (2, 3, 2, 5)],
    "...ij,...jk->...ki": [(2, 1, 2, 3), (1, 4, 3, 2)],
    "i...j,j": [(2, 3, 4), (4,)],
    "ii": [(3, 3)],
    "ijii->ji": [(3, 2, 3, 3)],
    "ij,jk,kl->il": [(2, 3), (3, 4), (4, 2)],
    "i,i,i->": [(3,), (3,), (3,)],
    "i,j->ji": [(2,), (3,)],
    "ab,cd->a": [(2, 3), (4, 2)],
    "ij,ij->i": [(2, 1), (2, 3)],
    ",i->i": [(), (3,)],
    "ba": [(2, 3)],
}


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("equation", EQUATIONS)
def test_einsum(equation, dtype):
    rng = np.random.default_rng(0)
    operands = [rng.integers(-9, 9, shape).astype(dtype) for shape in EQUATIONS[equation]]
    Single("Einsum", *operands, equation=equation).check(exact=True)


@pytest.mark.parametrize("equation", ["ij,jk", "i", "ij->k", "ij->ii", "ii", "i.j", "ij->i->j"])
def test_a_faulty_equation_is_refused(equation):
    with pytest.raises(InvalidNetworkError):
        Single("Einsum", np.ones((2, 3), np.float32), equation=equation).ours()


@seeded(6)
def test_det(rng):
    order = pick(rng, 1, 2, 3, 6)
    x = floats(rng, 3, order, order)
    x[0, 0, 0], x[1, :, 0] = 0, 0  # one needs an exchange of rows, and one is singular
    Single("Det", x).check()


@seeded(12)
def test_top_k(rng):
    dtype, axis = pick(rng, np.float32, np.int32, np.int64), pick(rng, 0, 1, -1)
    x = rng.integers(-3, 3, sizes(rng, 3, 3, 6)).astype(dtype)
    options = {"outputs": 2, "axis": axis, "largest": pick(rng, 0, 1)}
    Single("TopK", x, Fixed([pick(rng, 1, 2, 3)]), **options).check(exact=True)
    Single("TopK", np.float32(x), opset=9, outputs=2, axis=axis, k=2).check(exact=True)


@seeded(12)
def test_attention(rng):
    heads, shared, past = 4, pick(rng, 1, 2, 4), pick(rng, 0, 2)
    q, k, v = (floats(rng, 2, n, 3, size) for n, size in ((heads, 4), (shared, 4), (shared, 2)))
    options = {
        "is_causal": pick(rng, 0, 1),
        "scale": pick(rng, None, 0.3),
        "opset": pick(rng, 23, 24),
    }
    if pick(rng, 3, 4) == 3:
        q, k, v = (x.swapaxes(1, 2).reshape(2, 3, -1) for x in (q, k, v))
        options |= {"q_num_heads": heads, "kv_num_heads": shared}
    shape = pick(rng, (3, 3 + past), (2, 1, 3, 3 + past))
    allowed = rng.random(shape) < 0.6
    allowed[..., 0] = True
    mask = pick(rng, None, allowed, floats(rng, *shape))
    if mask is None and not options["is_causal"]:
        options["softcap"] = 0.5
    cache = [floats(rng, 2, shared, past, size) for size in (4, 2)] if past else []
    Single("Attention", q, k, v, mask, *cache, outputs=1 + len(cache), **options).check()


@seeded(6)
def test_rotary_embedding(rng):
    rotated, places = pick(rng, 0, 4), pick(rng, None, rng.integers(0, 7, (2, 3)))
    x = floats(rng, *pick(rng, (2, 2, 3, 8), (2, 3, 16)))
    shape = (*((2, 3) if places is None else (7,)), (rotated or 8) // 2)
    options = {"rotary_embedding_dim": rotated, "interleaved": pick(rng, 0, 1), "num_heads": 2}
    waves = floats(rng, *shape), floats(rng, *shape)
    Single("RotaryEmbedding", x, *waves, places, opset=23, **options).check()


@seeded(6)
def test_tensor_scatter(rng):
    mode, axis = pick(rng, "linear", "circular"), pick(rng, 1, -2, -1)
    cache = floats(rng, 2, 5, 5, 5)
    update = np.take(floats(rng, *cache.shape), [0, 1], axis)
    starts = pick(rng, None, rng.integers(0, 4 if mode == "linear" else 12, 2))
    Single("TensorScatter", cache, update, starts, opset=24, mode=mode, axis=axis).check(exact=True)


@pytest.mark.parametrize("loss", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
@seeded(6)
def test_losses(loss, rng):
    rest, ignored = sizes(rng, pick(rng, 0, 1, 2)), pick(rng, None, 1, -100)
    labels = rng.integers(0, 4, (5, *rest))
    labels[0], labels[1] = 0, 2 if ignored is None else ignored
    weights = pick(rng, None, 1.5 + floats(rng, 4))
    options = {"reduction": pick(rng, "none", "sum", "mean"), "ignore_index": ignored}
    operands = [x for x in (floats(rng, 5, 4, *rest), labels, weights) if x is not None]
    Single(loss, *operands, opset=13, **options).check()


@seeded(6)
def test_tf_idf(rng):
    least = pick(rng, 1, 2)
    Single(
        "TfIdfVectorizer",
        rng.integers(0, 3, pick(rng, 9, (2, 7), 2)),
        mode=pick(rng, "TF", "IDF", "TFIDF"),
        min_gram_length=least,
        max_gram_length=pick(rng, least, 3),
        max_skip_count=pick(rng, 0, 2),
        pool_int64s=[0, 2, 0, 1, 2, 2, 1, 0, 2],
        ngram_counts=[0, 2, 6],
        ngram_indexes=rng.permutation(5).tolist(),
        weights=pick(rng, None, floats(rng, 5).tolist()),
    ).check()
