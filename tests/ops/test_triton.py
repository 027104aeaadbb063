"""The Triton kernels without a GPU. With one, ``test_searches.py`` runs them for real."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests import reference
from tests.ops.clouds import make_clouds, queries_near

triton = pytest.importorskip('triton')

from pimae.ops.kernels import triton as kernels  # noqa: E402


def run(name, shape, *inputs):
    out = torch.full(shape, -1)
    getattr(kernels, name)(*inputs, out)
    return out.tolist()


def compare_with_the_references():
    kernels._RESIDENT_POINTS = 128  # So that a small cloud streams too.
    for kind, size in [('lattice', 300), ('uniform', 70), ('identical', 5), ('duplicates', 1100)]:
        points = make_clouds(kind, size)
        queries, k = queries_near(points, 3), min(size, 6)
        pairs = list(zip(queries.numpy(), points.numpy(), strict=True))
        assert run('farthest_point_sample', (2, 7), points, 7) == [
            reference.farthest_point_sample(cloud, 7) for _, cloud in pairs
        ]
        assert run('knn', (2, 3, k), queries, points, k) == [reference.knn(*p, k) for p in pairs]
        for inner, outer, most in [(0, 0.01, 3), (0.25, 0.5, 8), (0, 1, 150)]:
            assert run('ball_query', (2, 3, most), queries, points, most, inner, outer) == [
                reference.ball_query(*pair, outer, most, inner) for pair in pairs
            ]
    for count, size in [(32, 32), (70, 13)]:
        queries, points = make_clouds('lattice', count, 1), make_clouds('lattice', size)
        assert run('nearest', (2, count, 1), queries, points) == [
            reference.knn(*pair, 1) for pair in zip(queries.numpy(), points.numpy(), strict=True)
        ]


def test_kernels_equal_the_references_in_the_interpreter():
    # Triton reads the switch when it is imported, hence a process of its own.
    subprocess.run(
        [sys.executable, '-m', 'tests.ops.test_triton'],
        env={**os.environ, 'TRITON_INTERPRET': '1'},
        cwd=Path(__file__).parents[2],
        check=True,
    )


@pytest.mark.parametrize('capability', [80, 90])
def test_kernels_compile_for_gpus(monkeypatch, tmp_path, capability):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    binaries = []

    def compile_only(kernel, programs, warps, *args):
        signature, constants = {}, {}
        for parameter, value in zip(kernel.params, args, strict=True):
            # A launch also turns each integer argument that is 1 into a constant.
            if parameter.is_constexpr or (type(value) is int and value == 1):
                signature[parameter.name], constants[parameter.name] = 'constexpr', value
            elif torch.is_tensor(value):
                signature[parameter.name] = '*fp32' if value.is_floating_point() else '*i64'
            else:
                signature[parameter.name] = 'fp32' if isinstance(value, float) else 'i32'
        source, target = ASTSource(kernel, signature, constants), GPUTarget('cuda', capability, 32)
        options = {'num_warps': warps, 'enable_fp_fusion': False}
        binaries.append(triton.compile(source, target, options).asm['cubin'])

    monkeypatch.setenv('TRITON_CACHE_DIR', str(tmp_path))
    monkeypatch.setattr(kernels, '_launch', compile_only)
    for size, count in [(20_000, 32), (1, 1)]:
        points, queries = torch.rand(1, size, 3), torch.rand(1, count, 3)
        run('farthest_point_sample', (), points, count)
        run('knn', (), queries, points, count)
        run('nearest', (), queries, points)
        run('ball_query', (), queries, points, count, 0.0, 0.2)
    assert len(binaries) == 8 and all(binary.startswith(b'\x7fELF') for binary in binaries)


if __name__ == '__main__':
    compare_with_the_references()
