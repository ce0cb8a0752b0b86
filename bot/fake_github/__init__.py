"""A stateful stand-in for GitHub on loopback: REST, git over HTTP and signed webhooks."""

from bot.fake_github.model import App
from bot.fake_github.rest.gateway import Exchange
from bot.fake_github.server import FakeGitHub
from bot.fake_github.webhooks import Delivery

__all__ = ["App", "Delivery", "Exchange", "FakeGitHub"]
