"""Eases the work, a level at a time, when the device falls behind or runs hot, and takes it up again afterwards."""

from contextlib import suppress
from enum import IntEnum
from pathlib import Path

_THERMAL = Path("/sys/class/thermal")
_MARGIN_MILLIDEGREES = 5000
_THROTTLE_MILLIDEGREES = 85_000  # a Raspberry Pi's firmware throttles here, with no trip point to show it
# An update that is long and takes most of the time that it covers is behind. A pipe that pours audio in is not.
_SLOW_S, _TOO_SLOW_S, _BUSY_SHARE, _EASY_S = 0.7, 1.6, 0.7, 0.5
_PATIENCE_S, _HOT_PATIENCE_S = 3.0, 30.0
_FIRST_CALM_S, _MAX_CALM_S = 4.0, 240.0


class Level(IntEnum):
    FULL = 0
    LONGER_STEPS = 1  # and no drafts
    SMALLER_MODEL = 2
    CHEAPER_VOICE = 3


class Governor:
    def __init__(self) -> None:
        self.level = Level.FULL
        self._step_s = self._covered_s = 0.0
        self._strained_since_s = self._calm_since_s = 0.0
        self._calm_needed_s, self._eased_at_s = _FIRST_CALM_S, -_MAX_CALM_S

    def observe(self, now_s: float, step_s: float, covered_s: float, *, is_hot: bool) -> Level:
        """After an update that took `step_s`, for `covered_s` of speech."""
        self._step_s += (step_s - self._step_s) / 2
        self._covered_s += (covered_s - self._covered_s) / 2
        is_busy = self._step_s > _BUSY_SHARE * self._covered_s
        is_behind = is_busy and self._step_s > (_TOO_SLOW_S if self.level else _SLOW_S)
        if not (is_behind or is_hot):
            self._strained_since_s = now_s
        if is_hot or (is_busy and self._step_s > _EASY_S) or self._step_s > _SLOW_S:
            self._calm_since_s = now_s
        patience_s = _PATIENCE_S if is_behind or not self.level else _HOT_PATIENCE_S
        if self.level < max(Level) and now_s - self._strained_since_s >= patience_s:
            # Falling behind again soon after a recovery means that the recovery came too early.
            is_relapse = now_s - self._eased_at_s < 15
            self._calm_needed_s = min(_MAX_CALM_S, 3 * self._calm_needed_s) if is_relapse else self._calm_needed_s
            self.level, self._strained_since_s, self._eased_at_s = Level(self.level + 1), now_s, -_MAX_CALM_S
        elif self.level and now_s - self._calm_since_s >= self._calm_needed_s:
            self.level, self._calm_since_s, self._eased_at_s = Level(self.level - 1), now_s, now_s
        elif not self.level and now_s - self._eased_at_s > 60:
            self._calm_needed_s = _FIRST_CALM_S
        return self.level


def is_hot(folder: Path = _THERMAL) -> bool:
    """Whether any sensor is near the temperature at which Linux slows the processor."""
    for zone in folder.glob("thermal_zone*"):
        with suppress(OSError, TypeError, ValueError):  # a Jetson's sleeping sensors raise TypeError
            trips = [
                int(Path(str(kind).removesuffix("type") + "temp").read_text())
                for kind in zone.glob("trip_point_*_type")
                if kind.read_text().strip() == "passive"
            ]
            # Some boards have a low passive point that only raises an alert.
            if int((zone / "temp").read_text()) >= max([*trips, _THROTTLE_MILLIDEGREES]) - _MARGIN_MILLIDEGREES:
                return True
    return False
