"""The JSON of users, Apps, installations and repositories."""

from urllib.parse import quote

from bot.devtools.fake_github.git import DEFAULT_BRANCH
from bot.devtools.fake_github.model import Account, FakeRepo, Installation, Json
from bot.devtools.fake_github.payloads import dates, ids, timestamp


def account_json(account: Account) -> Json:
    site, login = account.site, quote(account.login)
    url = f"{site.api_url}/users/{login}"
    lists = "events followers following gists received_events repos starred subscriptions"
    return {
        **ids(account),
        "login": account.login,
        "type": account.type,
        "site_admin": False,
        "gravatar_id": "",
        "url": url,
        "html_url": f"{site.web_url}/{login}",
        "avatar_url": f"{site.web_url}/{login}.png",
        "organizations_url": f"{url}/orgs",
        **{f"{name}_url": f"{url}/{name}" for name in lists.split()},
    }


def app_url(bot: Account) -> str:
    return f"{bot.site.web_url}/apps/{bot.login.removesuffix('[bot]')}"


def app_json(account: Account) -> Json | None:
    """The App that an account acts for, if any."""
    if account.app is None:
        return None
    return {
        "id": account.app.id,
        "node_id": f"App_{account.app.id}",
        "slug": account.app.slug,
        "name": account.app.slug,
        "description": None,
        "owner": account_json(account),
        "external_url": app_url(account),
        "html_url": app_url(account),
        "permissions": account.app.granted,
        "events": list(account.app.events),
        **dates(account.created_at),
    }


def installation_json(installation: Installation) -> Json:
    app, account, site = installation.app, installation.account, installation.account.site
    return {
        "id": installation.id,
        "app_id": app.id,
        "app_slug": app.slug,
        "account": {
            **account_json(account),
            # GitHub's description has this account be a user and an enterprise at once.
            **dict.fromkeys(["name", "slug"], account.login),
            **dates(account.created_at),
        },
        "target_id": account.id,
        "target_type": account.type,
        "repository_selection": "selected",
        "permissions": installation.granted,
        "events": list(app.events),
        "access_tokens_url": f"{site.api_url}/app/installations/{installation.id}/access_tokens",
        "repositories_url": f"{site.api_url}/installation/repositories",
        "html_url": f"{site.web_url}/settings/installations/{installation.id}",
        **dates(installation.created_at),
        **dict.fromkeys(["single_file_name", "suspended_at", "suspended_by"]),
    }


_PLAIN_LINKS = (
    "assignees branches collaborators comments commits compare contents contributors deployments"
    " downloads events forks hooks issues keys labels languages merges milestones notifications"
    " pulls releases stargazers statuses subscribers subscription tags teams"
)
_LINKS = {name: name for name in _PLAIN_LINKS.split()} | {
    "archive": "tarball",
    "blobs": "git/blobs",
    "git_commits": "git/commits",
    "git_refs": "git/refs",
    "git_tags": "git/tags",
    "issue_comment": "issues/comments",
    "issue_events": "issues/events",
    "trees": "git/trees",
}
_COUNTS = "forks forks_count network_count size stargazers_count subscribers_count watchers"
_FEATURES = "discussions downloads issues pages projects wiki"
_UNUSED = {
    **dict.fromkeys([*_COUNTS.split(), "watchers_count"], 0),
    **dict.fromkeys(["description", "homepage", "language", "license", "mirror_url"]),
    **dict.fromkeys(["archived", "disabled"], False),
    **{f"has_{feature}": False for feature in _FEATURES.split()},
}


def repository_name_json(repository: FakeRepo) -> Json:
    return {
        **ids(repository),
        "name": repository.name,
        "full_name": repository.full_name,
        "private": repository.private,
    }


def envelope_json(repository: FakeRepo, sender: Account) -> Json:
    """What every event in a repository carries."""
    return {"repository": repository_json(repository), "sender": account_json(sender)}


def repository_json(repository: FakeRepo) -> Json:
    url = repository.url
    return {
        **repository_name_json(repository),
        "owner": account_json(repository.owner),
        "visibility": "private" if repository.private else "public",
        "fork": repository.parent is not None,
        "default_branch": DEFAULT_BRANCH,
        "topics": [],
        "url": url,
        **dict.fromkeys(["html_url", "svn_url"], repository.html_url),
        **dict.fromkeys(["clone_url", "git_url", "ssh_url"], f"{repository.html_url}.git"),
        **dict.fromkeys(["open_issues", "open_issues_count"], len(repository.open_pulls)),
        **dates(repository.created_at),
        "pushed_at": timestamp(repository.pushed_at),
        **{f"{name}_url": f"{url}/{path}" for name, path in _LINKS.items()},
        **_UNUSED,
    }
