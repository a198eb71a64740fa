from emulab.congestion import CongestionControl, Period, Rate


class Halve(CongestionControl):
    """Halve the rate on each congestion notice, and regain it step by step."""

    floor: Rate = 1e9
    period: Period = 50e-6
    cnp_gap = 20e-6

    def on_cnp(self, now):
        self.rate = max(self.rate / 2, self.floor)
        self.timer_at = now + self.period
        print(f"halved, with a floor of {self.floor / 1e9:g} Gb/s")

    def on_timer(self, now):
        self.rate = min(self.rate + self.line_rate / 20, self.line_rate)
        if self.rate < self.line_rate:
            self.timer_at = now + self.period
