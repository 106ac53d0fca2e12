"""Reads the SVG with an XML parser. svg.sh runs this."""

import pathlib
import re
import unittest
from xml.etree import ElementTree

from ring import HOSTILE_KEYS, LAYER, MESSAGE, STALL, STEP, report, ring


def elements(tag):
    return list(ElementTree.parse("picture.svg").iter(f"{{http://www.w3.org/2000/svg}}{tag}"))


def texts():
    return ["".join(text.itertext()) for text in elements("text")]


def blocks(paint):
    """For each row that has the paint, the starts and widths of its blocks."""
    return [[tuple(map(int, block)) for block in re.findall(r"M(\d+) 0h(\d+)", path.get("d"))]
            for path in elements("path") if path.get("class") == paint]


class SvgTest(unittest.TestCase):
    def test_two_traces_share_a_scale(self):
        report(ring(), ring("priority", start=1e6))
        expected = {"fifo", "priority", f"{2 * MESSAGE / STEP:.0%} shorter", "f3", "fc10"}
        self.assertLessEqual(expected, set(texts()))
        self.assertTrue(any("90.5 ms waiting for communication" in text for text in texts()))
        self.assertTrue(any(text.startswith("Priorities are not in use") for text in texts()))
        fifo, _, priority, _ = blocks("compute")
        self.assertEqual(fifo[0], priority[0])  # the end of the step before
        start, layer = sum(fifo[0]), fifo[2][0] - fifo[1][0]
        for row, stall in ((fifo, STALL), (priority, STALL - 3 * MESSAGE)):
            self.assertAlmostEqual((row[1][0] - start) / layer, stall / LAYER, delta=0.2)

    def test_hostile_keys_and_warnings(self):
        [run] = report(ring(keys=HOSTILE_KEYS, dropped=5))
        self.assertLessEqual({*HOSTILE_KEYS[:2], "a\u2028" + 4 * "\ufffd"}, set(texts()))
        self.assertTrue(any(text[:30] == run["warnings"][0][:30] for text in texts()))
        self.assertLess(max(map(len, texts())), 300)

    def test_size_is_bounded(self):
        for options, note in (({"keys": [f"k{i}" for i in range(1000)]}, r"and \d+ more"),
                              ({"ranks": 100}, "4 of 100 ranks")):
            report(ring(steps=3, **options))
            self.assertLess(pathlib.Path("picture.svg").stat().st_size, 100_000)
            self.assertRegex(" ".join(texts()), note)

    def test_no_events(self):
        [run] = report(ring(ranks=1, steps=0))
        self.assertIn(run["verdicts"][0]["headline"], texts())
        self.assertNotRegex(pathlib.Path("picture.svg").read_text("utf-8"), r"\b(nan|inf)\b")


if __name__ == "__main__":
    unittest.main(verbosity=2)
