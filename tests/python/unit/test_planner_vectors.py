"""Checks Python's planner against tests/vectors. planners.test.js checks Node's."""

import json
from importlib import resources
from pathlib import Path

from cases import TestCase
from memlane._transfers import commands
from memlane._transfers.byte_layout import byte_layout
from memlane._transfers.overlap import check_no_self_overlap, parts_overlap
from memlane._transfers.paths import choose_pcie_path
from memlane._transfers.plan import encode_stack, tiling_of
from memlane._transfers.stack import Part, Stack

ROOT = Path(__file__).parents[3]
VECTORS = json.loads((ROOT / "tests/vectors/transfers.json").read_bytes())


def layout_of(vector):
    return byte_layout(vector["itemBytes"], [tuple(axis) for axis in vector["axes"]])


def parts_of(vector):
    return [Part(p["address"], p.get("blockStride", 0), layout_of(p)) for p in vector["parts"]]


class Planner(TestCase):
    def test_layouts(self):
        for vector in VECTORS["layouts"]:
            piece_bytes, axes, nbytes, span = layout_of(vector)
            merged = [piece_bytes, [*map(list, axes)], nbytes, span]
            self.assertEqual(merged, [*vector["merged"].values()], vector["name"])

    def test_pairs(self):
        for vector in VECTORS["pairs"]:
            self.assertEqual(parts_overlap(*parts_of(vector)), vector["overlap"], vector["name"])

    def test_targets(self):
        for vector in VECTORS["targets"]:
            with self.subTest(vector["name"]):
                if "problem" in vector:
                    with self.raises("INVALID_PARAM", vector["problem"]):
                        check_no_self_overlap(vector["count"], parts_of(vector))
                else:
                    check_no_self_overlap(vector["count"], parts_of(vector))

    def test_stacks(self):
        for vector in VECTORS["stacks"]:
            words = encode_stack(Stack(1, parts_of(vector))).tolist()
            self.assertEqual(words, vector["words"], vector["name"])

    def test_tilings(self):
        for vector in VECTORS["tilings"]:
            tiling = tiling_of(vector["byteLength"], vector["count"], vector["partCount"])
            fields = {"pieceBytes": tiling.piece_bytes, "maxSliceBytes": tiling.max_slice_bytes}
            self.assertEqual(fields, vector["tiling"], vector["name"])

    def test_paths(self):
        for vector in VECTORS["paths"]:
            sizes = (vector[name] for name in ("byteLength", "gpuPieces", "hostPieces"))
            options = {"batch_copy": vector["batchCopy"], "can_stage": vector["canStage"]}
            self.assertEqual(choose_pcie_path(*sizes, **options), vector["path"], vector["name"])

    def test_the_kernels_are_nodes_and_take_the_parameters_that_python_packs(self):
        ptx = resources.files("memlane._transfers").joinpath("transfer.ptx").read_text()
        self.assertEqual(ptx, (ROOT / "native/kernels/transfer.ptx").read_text())
        self.assertIn(f"copy_strided_param_0[{commands._STRIDED_COPY.size}]", ptx)
        self.assertIn(f"add_counters_param_0[{commands._COUNTER_ADD.size}]", ptx)
