"""Uses the page as a person would. page.sh runs this, with a recorded trace in real.json."""

import unittest

from browser import BrowserTest, microseconds
from ring import BYTES, HOSTILE_KEYS, LAYER, MESSAGE, STALL, STEP, ring
from selenium.webdriver import Keys

HOUR = 3600e6
CTRL, SHIFT = 2, 8

# In the first rank's rows, away from any label.
THREAD_Y, LINK_Y = 26, 67


class PageTest(BrowserTest):
    def step_start(self):
        """Of the first whole step in view. The trace's first step has no stall."""
        return 8 * LAYER + ((self.view()[0] - 8 * LAYER) // STEP + 1) * STEP

    def assert_headline(self, run, index):
        self.assertEqual(self.text(f"#verdict-{index}"), run["verdicts"][0]["headline"])
        for name in ("step", "waiting", "compute", "bound"):
            shown = self.text(f"#{name}-{index}")
            if run[f"{name}_ms"] is None:
                self.assertEqual(shown, "unknown")
            else:
                self.assert_shows(shown, run[f"{name}_ms"])

    def test_answer_of_a_recorded_trace(self):
        [run] = self.open("real.json")
        self.assert_headline(run, 0)
        self.assertEqual(self.texts(".keys td:first-child"), [key["key"] for key in run["keys"]])
        self.assertIn(HOSTILE_KEYS[0], self.texts("#legend .entry"))
        self.assertEqual(sum(rate == "unknown" for rate in self.texts(".links td:nth-child(3)")),
                         sum(link["least_mbit"] is None for link in run["links"]))

    def test_zoom_and_pan(self):
        self.open(ring())
        typical = start, length = self.view()
        self.assertTrue(STEP < length < 2 * STEP)
        self.find("#zoom-in").click()
        self.assertLess(self.view()[1], 0.9 * length)
        self.find(".rows").send_keys("0", Keys.ARROW_RIGHT)
        self.assertAlmostEqual(self.view()[0], start + length / 8)
        self.find(".rows").send_keys("0]")
        self.assertAlmostEqual(self.view()[0], start + STEP)
        self.find("#typical").click()
        self.assertEqual(self.view(), typical)

        time = self.step_start() + STALL
        x = self.x_of(time)
        self.drag(x, x - 100, THREAD_Y)
        self.assertAlmostEqual(self.x_of(time), x - 100, delta=1)
        self.mouse("mouseWheel", x - 100, THREAD_Y, deltaX=0, deltaY=-100, modifiers=CTRL)
        self.wait_until(lambda: self.view()[1] < 0.9 * length)
        self.assertAlmostEqual(self.x_of(time), x - 100, delta=2)
        self.drag(self.x_of(time), self.x_of(time + LAYER), THREAD_Y, SHIFT)
        self.assertAlmostEqual(self.view()[1], LAYER, delta=LAYER / 20)

        before = self.view()
        self.mouse("mouseWheel", 500, THREAD_Y, deltaX=0, deltaY=100)
        self.wait_until(lambda: self.drawn("scrollY") > 0)
        self.assertEqual(self.view(), before)
        self.find("#whole").click()
        self.assertEqual(self.view(), (0, 8 * LAYER + 7 * STEP + STALL))

    def test_hover(self):
        self.open(ring())
        start = self.step_start()
        self.mouse("mouseMoved", self.x_of(start + STALL / 2), THREAD_Y)
        facts = self.facts("#tooltip")
        self.assertEqual(facts["Key"], "fc0")
        self.assertRegex(facts["Blame"], "^queued, at rank")
        self.assertEqual(microseconds(facts["Length"]), STALL)
        self.assertIn("reply fc0 from rank 1 to 0 ← update on rank 1", self.text("#tooltip"))

        self.mouse("mouseMoved", self.x_of(start + STALL - 1.5 * MESSAGE), LINK_Y)
        facts = self.facts("#tooltip")
        self.assertEqual([facts[name] for name in ("Key", "Slice", "Priority", "Bytes")],
                         ["fc1", "0", "0", f"{BYTES:,}"])
        self.assertAlmostEqual(microseconds(facts["End"]), start + STALL - MESSAGE)

    def test_search(self):
        self.open(ring())
        fc0, fc1 = (self.step_start() + STALL - turns * MESSAGE for turns in (0.5, 1.5))
        self.assertEqual(self.pixel(fc0, LINK_Y), self.colour("#legend .key0"))
        self.find("#search").send_keys("fc1")
        self.assertEqual(self.text("#matches"), "48 matches")  # 3 bars, 2 ranks, 8 steps
        self.assertNotEqual(self.pixel(fc0, LINK_Y), self.colour("#legend .key0"))
        self.assertEqual(self.pixel(fc1, LINK_Y), self.colour("#legend .key2"))
        self.find("#search").send_keys(Keys.ENTER)
        first = int(self.text("#matches").split()[0])
        self.assertEqual(self.facts("#selection")["Key"], "fc1")
        self.find("#next-match").click()
        self.assertEqual(self.text("#matches"), f"{first + 1} of 48")
        self.find("#search").send_keys("?")
        self.assertEqual(self.text("#matches"), "0 matches")

    def test_critical_path_and_inversions(self):
        [run] = self.open(ring())
        self.assertEqual([verdict["cause"] for verdict in run["verdicts"]],
                         ["slow_link", "priorities"])
        self.assertIn(run["verdicts"][1]["advice"], self.find("#answer").text)  # not folded away
        computing = self.step_start() + STALL + 2.5 * LAYER
        height = round(self.find(".rows canvas").rect["height"])

        def is_marked():
            column = self.drawn("[...document.querySelector('.rows canvas').getContext('2d')"
                                ".getImageData(arguments[0], 0, 1, arguments[1]).data]",
                                self.x_of(computing), height)
            return bytes(self.colour("body") * 4) in bytes(column)

        self.assertFalse(is_marked())
        self.find("#show-path").click()
        self.assertTrue(is_marked())

        self.find(".inversions tbody button").click()
        facts = self.facts("#selection")
        self.assertEqual(facts["Key"], run["inversions"][0]["victim"])
        start, length = self.view()
        self.assertTrue(start <= microseconds(facts["Ready"]) < microseconds(facts["End"])
                        <= start + length)

    def test_what_if(self):
        [run] = self.open(ring(), "--link-mbit", "700", "--ranks", "12")
        predictions = run["predictions"]
        self.assertIn("prediction", self.text("#what-if h2"))
        self.assertEqual(self.texts(".slider b"), ["700 Mbit/s", "12"])
        self.assert_shows(self.text("#predicted-0"), predictions["asked"]["step_ms"])
        self.find("#ranks-0").send_keys(Keys.END)
        self.find("#rate-0").send_keys(Keys.HOME)
        slowest = min((point for point in predictions["grid"] if point["ranks"] == 1024),
                      key=lambda point: point["link_mbit"])
        self.assert_shows(self.text("#predicted-0"), slowest["step_ms"])
        self.assertEqual(self.text(".owners"), predictions["uneven_owners"])

    def test_two_traces(self):
        runs = self.open(ring(), ring("priority", start=HOUR + 0.001))
        for index, run in enumerate(runs):
            self.assert_headline(run, index)
        saved = f"{1 - runs[1]['step_ms'] / runs[0]['step_ms']:.0%} shorter"
        self.assertIn(f"priority is {saved} than with fifo", self.text("#comparison h1"))

        # Both typical steps begin at 0, with a stall. Priority's is three messages shorter.
        compute, end = self.colour("#legend .compute"), STALL - 3 * MESSAGE
        computes = [[self.pixel(time, THREAD_Y, pane) == compute
                     for time in (-LAYER / 2, LAYER / 2, end + LAYER / 2)] for pane in (0, 1)]
        self.assertEqual(computes, [[True, False, False], [True, False, True]])

    def test_microseconds_after_an_hour(self):
        self.open(ring(start=HOUR + 1))
        self.find(".stalls tbody button").click()
        start = microseconds(self.facts("#selection")["Start"])
        self.assertEqual((round(start) - HOUR - 8 * LAYER) % STEP, 1)

    def test_hostile_keys_in_a_narrow_window(self):
        self.open(ring(keys=HOSTILE_KEYS, dropped=5), width=380)
        self.assertLessEqual(set(HOSTILE_KEYS[:3]), set(self.texts(".keys td:first-child")))
        self.assertEqual(len(self.texts("script")), 1)
        self.assertLess(len(self.text("#answer")), 3000)
        self.assertTrue(self.find(".warning").is_displayed())
        self.assertLessEqual(self.drawn("document.documentElement.scrollWidth"), 380)
        self.find("#search").send_keys(HOSTILE_KEYS[0], Keys.ENTER)
        self.assertEqual(self.facts("#selection")["Key"], HOSTILE_KEYS[0])

    def test_many_ranks(self):
        self.open(ring(ranks=100, steps=4))
        self.assertLess(self.find(".rows").rect["height"], 1300)
        self.drawn("document.querySelector('.rows').scrollIntoView()")
        self.drawn("document.querySelector('.rows').scrollTop = 1e6")
        bottom = self.find(".rows canvas").rect["height"] - 8
        self.mouse("mouseMoved", self.x_of(self.step_start() + STALL / 2), bottom)
        self.assertEqual(self.text("#tooltip h3"), "Rank 99 stalled")

    def test_no_events(self):
        [run] = self.open(ring(ranks=1, steps=0))
        self.assert_headline(run, 0)
        self.find(".rows").send_keys("+-[]np01")
        self.find("#show-path").click()
        self.assertNotRegex(self.text("main"), "NaN|undefined|Infinity")


if __name__ == "__main__":
    unittest.main(verbosity=2)
