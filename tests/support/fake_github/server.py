"""The fake GitHub that tests and benchmarks start."""

from collections.abc import Iterator
from contextlib import contextmanager

from bot.devtools.fake_github.model import FakeApp
from bot.devtools.fake_github.server import FakeGitHub
from bot.devtools.fake_github.state import GitHubState
from bot.devtools.fake_github.webhooks import WebhookDelivery, Webhooks
from tests.support.fake_github import registration
from tests.support.fake_github.faults import Faults
from tests.support.fake_github.gateway import InstrumentedGateway
from tests.support.fake_github.limits import RateLimits


class InstrumentedWebhooks(Webhooks):
    """Logs each webhook, and can keep some from being sent."""

    def __init__(self, app: FakeApp) -> None:
        super().__init__(app)
        self.log: list[WebhookDelivery] = []
        self._holds: list[list[WebhookDelivery]] = []

    def enqueue(self, delivery: WebhookDelivery) -> None:
        self.log.append(delivery)
        if self._holds:
            self._holds[-1].append(delivery)
        else:
            super().enqueue(delivery)

    @contextmanager
    def held(self) -> Iterator[list[WebhookDelivery]]:
        """Collects what happens inside the block instead of sending it."""
        held: list[WebhookDelivery] = []
        self._holds.append(held)
        try:
            yield held
        finally:  # Blocks may overlap.
            self._holds = [each for each in self._holds if each is not held]


class InstrumentedGitHub(FakeGitHub):
    """A running fake, with its rate limits, its faults, and its logs of requests and webhooks."""

    def __init__(self, state: GitHubState, api_prefix: str) -> None:
        super().__init__(state, api_prefix)
        self.webhooks = state.webhooks = InstrumentedWebhooks(state.app)
        self.faults = Faults(state)
        self.limits = RateLimits()
        if api_prefix:  # Enterprise Server sets none.
            self.limits.lift()
        gateway = self.gateway = InstrumentedGateway(state, api_prefix, self.limits, self.faults)
        self.exchanges = gateway.exchanges
        codes: registration.Codes = {}
        self.web_routes[:0] = registration.form_routes(state, codes)
        gateway.routes += registration.rest_routes(codes)
