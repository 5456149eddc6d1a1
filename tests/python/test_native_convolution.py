"""The native float64 convolution against PyTorch's."""

import random

import pytest
import raw_kernels as raw
import torch

from assay.semantics import native_convolution as native

aten = torch.ops.aten

GROUPINGS = [
    (1, 3, 70),
    (1, 70, 3),
    (2, 8, 16),
    (2, 9, 9),
    (5, 2, 1),
    (8, 4, 4),
    (9, 1, 3),
    (17, 1, 1),
    (8, 2, 11),
]


@pytest.fixture(autouse=True)
def one_thread():
    """On a busy machine, PyTorch's threads wait for each other once for every group."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def draw_call(rng):
    def sizes(*choices):
        return [rng.choice(choices) for _ in range(axes)]

    def tensor(*shape):
        values = raw.normal(shape, rng.getrandbits(32))
        return rng.choice(list(raw.LAYOUTS.values()))(values) if axes == 2 else values

    axes = rng.choice([1, 2, 2, 2])
    # Small groups share vectors with their neighbours, and large ones are split.
    groups, inputs, outputs = rng.choice(GROUPINGS)
    kernel, stride, padding, dilation = (
        sizes(1, 2, 3, 5),
        sizes(1, 1, 2, 3, 4),
        sizes(0, 1, 3),
        sizes(1, 1, 2),
    )
    smallest = [max(1, d * (k - 1) + 1 - 2 * p) for k, p, d in zip(kernel, padding, dilation, strict=True)]
    images = tensor(
        rng.choice([1, 3]), groups * inputs, *(n + rng.choice([0, 1, 4, 17, 40]) for n in smallest)
    )
    weight = tensor(groups * outputs, inputs, *kernel)
    bias = rng.choice([None, raw.normal((groups * outputs,), 0)])
    return images, weight, bias, (stride, padding, dilation, False, [0] * axes, groups), tensor


def test_agrees_on_random_calls():
    rng = random.Random(0)
    for _ in range(300):
        images, weight, bias, settings, tensor = draw_call(rng)
        expected = aten.convolution(images.contiguous(), weight.contiguous(), bias, *settings)
        got = native.convolution(images, weight, bias, *settings)
        torch.testing.assert_close(got, expected, rtol=0, atol=1e-12)

        operands = (tensor(*expected.shape), images, weight)
        rest = ([weight.shape[0]], *settings, [True] * 3)
        expected = aten.convolution_backward(*(t.contiguous() for t in operands), *rest)
        torch.testing.assert_close(
            native.convolution_backward(*operands, *rest), expected, rtol=0, atol=1e-10
        )


SETTINGS = ([1], [1], [1], False, [0], 4)


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_results_are_laid_out_as_pytorchs(layout):
    images, weight = raw.LAYOUTS[layout](raw.normal((2, 4, 5, 6), 0)), raw.normal((4, 1, 3, 3), 1)
    expected = aten.convolution(images, weight, None, *SETTINGS)
    assert native.convolution(images, weight, None, *SETTINGS).stride() == expected.stride()
    gradients = native.convolution_backward(expected, images, weight, None, *SETTINGS, [True, False, False])
    assert gradients[0].stride() == images.stride()
    assert gradients[1:] == (None, None)


def test_an_infinity_reaches_only_what_it_does_in_pytorch():
    images, weight = raw.normal((1, 4, 5, 6), 0), raw.normal((4, 1, 3, 3), 1)
    images[0, 1, 4, 5] = torch.inf
    expected = aten.convolution(images, weight, None, *SETTINGS)
    torch.testing.assert_close(native.convolution(images, weight, None, *SETTINGS), expected)
    rest = (None, *SETTINGS, [True, True, False])
    gradient = torch.ones_like(expected)
    gradient[0, 2, 0, 0] = torch.inf
    torch.testing.assert_close(
        native.convolution_backward(gradient, images, weight, *rest)[:2],
        aten.convolution_backward(gradient, images, weight, *rest)[:2],
        equal_nan=True,
    )
    weight[3, 0, 0, 0] = torch.inf
    assert native.convolution_backward(gradient, images, weight, *rest) is None


def test_leaves_other_calls_to_pytorch():
    images, weight = raw.normal((1, 4, 5, 6), 0), raw.normal((4, 1, 3, 3), 1)
    assert native.convolution(images.float(), weight.float(), None, *SETTINGS) is None
    assert native.convolution(images[:0], weight, None, *SETTINGS) is None
    assert native.convolution(images, weight, None, [1], [1], [1], True, [0], 4) is None
    with pytest.raises(ValueError, match="shapes fit together"):
        native.convolution(images[:, :3], weight, None, *SETTINGS)
