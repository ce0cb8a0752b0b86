"""Primary and secondary rate limits, kept for each installation."""

import math
import time
from collections import defaultdict, deque
from dataclasses import dataclass

from bot.devtools.fake_github.errors import ApiError

WRITE_POINTS = 5
MINUTE, HOUR = 60, 3600
REGISTRATION_WINDOW = 5 * MINUTE


@dataclass
class RateLimits:
    """The limits in force. None turns one off."""

    per_hour: int | None = 5000
    points_per_minute: int | None = 900
    creations_per_minute: int | None = 80
    creations_per_hour: int | None = 500
    registrations: int | None = 1500
    """Of runners, in five minutes. They have this budget in place of `per_hour`."""

    def lift(self) -> None:
        self.per_hour = self.points_per_minute = self.registrations = None
        self.creations_per_minute = self.creations_per_hour = None


class RateLimitUsage:
    """One installation's use of the rate limits."""

    def __init__(self, limits: RateLimits) -> None:
        self._limits = limits
        self._used = 0
        self._hour_began = time.time()
        self._points: defaultdict[str, deque[float]] = defaultdict(deque)
        self._creations_this_minute: deque[float] = deque()
        self._creations_this_hour: deque[float] = deque()
        self._registrations: deque[float] = deque()

    def spend(self, method: str, endpoint: str) -> None:
        if time.time() >= self._resets_at:
            self._used, self._hour_began = 0, time.time()
        cost = 0 if _is_registration(endpoint) else 1
        if cost and self._limits.per_hour is not None and self._used >= self._limits.per_hour:
            raise ApiError(403, "API rate limit exceeded for installation.")
        self._spend_secondary(method, endpoint)
        self._used += cost

    def refund(self) -> None:
        self._used = max(self._used - 1, 0)

    def headers(self) -> dict[str, str]:
        if self._limits.per_hour is None:
            return {}
        return {
            "X-RateLimit-Limit": str(self._limits.per_hour),
            "X-RateLimit-Remaining": str(max(self._limits.per_hour - self._used, 0)),
            "X-RateLimit-Reset": str(math.ceil(self._resets_at)),
            "X-RateLimit-Resource": "core",
            "X-RateLimit-Used": str(self._used),
        }

    @property
    def _resets_at(self) -> float:
        return self._hour_began + HOUR

    def _spend_secondary(self, method: str, endpoint: str) -> None:
        limits = self._limits
        points = 1 if method == "GET" else WRITE_POINTS
        charges = [(self._points[f"{method} {endpoint}"], points, limits.points_per_minute, MINUTE)]
        if _is_registration(endpoint):
            charges.append((self._registrations, 1, limits.registrations, REGISTRATION_WINDOW))
        elif method == "POST":  # GitHub does not say what counts as content, so all else new does
            charges.append((self._creations_this_minute, 1, limits.creations_per_minute, MINUTE))
            charges.append((self._creations_this_hour, 1, limits.creations_per_hour, HOUR))
        if wait := max(_seconds_until_affordable(*charge) for charge in charges):
            message = "You have exceeded a secondary rate limit. Please wait before you try again."
            raise ApiError(403, message, headers={"Retry-After": str(math.ceil(wait))})
        for spent, cost, _, _ in charges:
            spent.extend([time.time()] * cost)


def _is_registration(endpoint: str) -> bool:
    return endpoint.endswith("/generate-jitconfig")


def _seconds_until_affordable(
    spent: deque[float], cost: int, limit: int | None, window: float
) -> float:
    """`spent` holds the time of each unit spent; those that have left the window are dropped."""
    window_began = time.time() - window
    while spent and spent[0] <= window_began:
        spent.popleft()
    excess = 0 if limit is None else len(spent) + cost - limit
    if excess <= 0:
        return 0
    return spent[excess - 1] - window_began if excess <= len(spent) else window
