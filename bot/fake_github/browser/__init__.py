"""The few pages that the stand-in shows in a browser. A visitor chooses whom to act as."""

from aiohttp import web

from bot.fake_github.browser.authorize import Authorization
from bot.fake_github.browser.pull_request import PullRequestPage
from bot.fake_github.browser.screen import Screen
from bot.fake_github.faults import Faults
from bot.fake_github.world import World


def browser_routes(world: World, faults: Faults) -> list[web.RouteDef]:
    screen = Screen(world)
    return [
        *Authorization(world, screen).routes(),
        *PullRequestPage(world, faults, screen).routes(),
    ]
