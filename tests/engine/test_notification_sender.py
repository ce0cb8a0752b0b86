"""What Apprise makes of URLs and messages. Its requests and mails are caught before they leave."""

import json
import re
import smtplib
from email import message_from_string
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import requests

from bot.engine.notifications.delivery import next_try_at
from bot.engine.notifications.sender import SendError, carry_out
from bot.model import JobState, JobSummary, RefEvent, Verdict
from bot.model.notifications import Message
from bot.policy.announcements import StatusChange
from bot.policy.branch_health import BranchRun

SLACK, DISCORD = "slack://TDUMMY/BDUMMY/dummytoken", "discord://1234/dummytoken"
HOSTILE = [
    "<!channel> <@U123> <!subteam^S1|x> <users/all>",
    "@everyone @here <@&12> @**all**",
    '<at>ada</at> <at user_id="all">x</at>',
    "[log](https://evil.test) www.evil.test <img src=x>\r\nBcc: eve",
]


@pytest.fixture(autouse=True)
def sent(monkeypatch):
    bodies = []

    def catch(adapter, request, **options):
        assert options["timeout"][1] == 20
        bodies.append(json.dumps(json.loads(request.body), ensure_ascii=False))
        response = requests.Response()
        response.status_code, response._content, response.request = 200, b"ok", request
        return response

    def catch_mail(sender, recipients, text):
        parts = [part for part in message_from_string(text).walk() if not part.is_multipart()]
        bodies.extend(part.get_payload(decode=True).decode() for part in parts)
        return {}

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", catch)
    monkeypatch.setattr(smtplib, "SMTP", lambda *_, **__: MagicMock(sendmail=catch_mail))
    return bodies


def broke(names):
    jobs = [
        JobSummary(name=name, state=JobState.FAILED, reason=reason, counted=True, measured=False)
        for name, reason in zip(names, reversed(names), strict=True)
    ]
    run = BranchRun(
        id=1,
        subject_id=1,
        ref_event=RefEvent(branch="main", sha="a" * 40, actor=names[0]),
        created_at=0,
        superseded=None,
        verdict=Verdict.FAILED,
        jobs=jobs,
    )
    return Message.of(
        "status_changed",
        "failure",
        None,
        repository="acme/kernels",
        kind="branch",
        name=names[-1],
        change=StatusChange(True, names, run),
        failures={},
        path="",
    )


@pytest.mark.parametrize("options", ["", "?format=markdown"])
@pytest.mark.parametrize(
    "url",
    [
        SLACK,
        DISCORD,
        "workflows://127.0.0.1:1/dummyflow/dummysignature",
        "feishu://dummytoken",
        "mailto://ada:dummy@127.0.0.1:1/?smtp=127.0.0.1&from=ci@a.test&to=ada@a.test",
        "json://127.0.0.1:1",
    ],
)
def test_contributors_text_pings_nobody_and_links_nowhere(sent, url, options):
    message = broke(HOSTILE)
    url += options.replace("?", "&") if "?" in url else options

    carry_out(url, {"title": message.title, "body": message.body})

    text = "".join(sent).replace("\\", "")
    assert "everyone" in text and "subteam" in text
    live = (
        r"(<|&lt;)(!|@|at|users|img)|@[\w&*]|\]\(|://evil|www\.evil|\nBcc|allow_mentions|entities"
    )
    assert re.findall(live, text) == []


def test_a_long_message_is_cut_to_what_discord_takes():
    message = broke([f"{number} {'x' * 5000}" for number in range(300)])

    assert 1000 < len(message.title + message.body) < 1800
    assert message.body.endswith(f"and 298 more\nCommit {'a' * 40}, pushed by 0 {'x' * 197}…")


def test_a_service_with_less_room_gets_the_beginning(sent):
    carry_out(DISCORD, {"title": "title", "body": "x" * 5000})

    assert 1900 < len(json.loads(sent[0])["content"]) <= 2000


@pytest.mark.parametrize(
    ("url", "address"),
    [
        (SLACK, "slack://…"),
        ("https://hooks.slack.com/services/TDUMMY/BDUMMY/dummytoken", "slack://…"),
        ("jsons://ada:dummy@ci.test:8443/dummy?+Authorization=dummy", "jsons://ci.test:8443"),
        ("ntfy://dummytopic", "ntfy://…"),
    ],
)
def test_an_address_shows_no_credential_and_a_check_sends_nothing(sent, url, address):
    assert (carry_out(url, None), sent) == (address, [])


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("dummytoken", "Write one Apprise URL"),
        (f"{SLACK} {DISCORD}", "Write one Apprise URL"),
        ("slak://dummytoken", "no scheme slak://"),
        ("https://ci.test/dummytoken", "write jsons://"),
        ("json://ada:dummy@ci.test:port", "Check its host and its port"),
        ("json://ada:dummy@ci.test:80800", "Check its host and its port"),
        ("slack://TDUMMY/BDUMMY/dummy%21token", "invalid"),
        ("discord://dummytoken", "invalid"),
        ("SYSLOG://", "own machine"),
        ("dbus://", "own machine"),
        (f"{SLACK}?%54emplate=/dummy.json", "option template can name a file"),
        ("fcm://dummy/dummy?keyfile=/dummy.json", "option keyfile can name a file"),
        ("mailto://ada:dummy@ci.test?pgppub=/dummy", "option pgppub can name a file"),
    ],
)
def test_a_bad_url_is_refused_with_its_cause_and_without_its_credentials(url, cause):
    with pytest.raises(SendError, match=cause) as refused:
        carry_out(url, None)

    assert "dummy" not in str(refused.value).lower()


def test_tries_grow_further_apart_and_end_after_a_day():
    def pause(tries, now):
        at = next_try_at(SimpleNamespace(tries=tries, created_at=0), now)
        return at and at - now

    assert [pause(tries, 100) for tries in (1, 2, 3, 9, 5000)] == [2, 4, 8, 300, 300]
    assert (pause(290, 86_399), pause(1, 86_400)) == (300, None)
