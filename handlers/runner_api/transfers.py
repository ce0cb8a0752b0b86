"""The routes by which runners store and fetch artifacts and caches."""

from collections.abc import AsyncIterator
from uuid import uuid4

from aiohttp import web

from bot import protocol
from bot.engine.background.retention import delete_due_archives
from bot.engine.services import Services
from bot.model import Attempt, EventKind, RefSubject
from bot.protocol import CHECKSUM_HEADER, MAX_ARCHIVE_BYTES, ArtifactRef, Task
from bot.store.blobs.base import CHUNK_BYTES, ChecksumError, TooLargeError, verified
from bot.store.database import Transaction
from bot.store.errors import FullError
from bot.store.queries.caches import CacheEntry
from handlers.common import SERVICES, answer, body_of, parsed, problem, streamed, too_large
from handlers.runner_api.attempts import (
    ATTEMPT,
    MAX_MESSAGE_BYTES,
    QUEUED,
    leased_or_prepared,
    note_full_store,
)

DAY_SECONDS = 86_400

routes = web.RouteTableDef()


@routes.put(f"{ATTEMPT}/artifacts")
async def store_artifacts(request: web.Request) -> web.Response:
    services, (attempt, task) = request.app[SERVICES], await _attempt_and_task(request)
    if (declared := task.job.artifacts) is None:
        raise problem(web.HTTPForbidden, "this job declares no artifacts")
    expires_at = services.clock() + declared.retention_days * DAY_SECONDS
    checksum, _ = await _receive(request, attempt.id, MAX_ARCHIVE_BYTES, expires_at)
    artifact = ArtifactRef(attempt_id=attempt.id, job=attempt.job, sha256=checksum)
    async with services.store.transaction() as tx:
        await tx.attempts.keep_artifact(artifact, expires_at)
    return web.Response(status=204)


@routes.get(f"{ATTEMPT}/artifacts/{{source}}")
@routes.get(f"{QUEUED}/artifacts/{{source}}")
async def fetch_artifacts(request: web.Request) -> web.StreamResponse:
    _, task = await _attempt_and_task(request)
    sides, source = (task.side, *task.baselines), request.match_info["source"]
    needed = {ref.attempt_id: ref for side in sides for ref in side.artifacts}
    if source not in needed:
        raise problem(web.HTTPForbidden, "this job does not need those artifacts")
    blobs = request.app[SERVICES].store.blobs
    if (size := await blobs.archive_size(source)) is None:
        raise problem(web.HTTPGone, f"the artifacts of {needed[source].job} have expired")
    return streamed(blobs.read_archive(source), size, {CHECKSUM_HEADER: needed[source].sha256})


@routes.get(f"{ATTEMPT}/cache")
@routes.get(f"{QUEUED}/cache")
async def fetch_cache(request: web.Request) -> web.StreamResponse:
    services, (attempt, task) = request.app[SERVICES], await _attempt_and_task(request)
    async with services.store.transaction() as tx:
        scopes = await _scopes(tx, attempt)
        entry = await tx.caches.use(task.repository_id, scopes, _key(request), services.clock())
    if entry and await services.store.blobs.archive_size(entry.blob) != entry.size:
        await _discard_cache(services, entry)
        entry = None
    if entry is None:
        raise problem(web.HTTPNotFound, "no cache has this key")
    return streamed(_read_cache(services, entry), entry.size, {CHECKSUM_HEADER: entry.sha256})


@routes.post(f"{ATTEMPT}/cache-search")
@routes.post(f"{QUEUED}/cache-search")
async def find_cache(request: web.Request) -> web.Response:
    attempt, task = await _attempt_and_task(request)
    search = parsed(protocol.CacheSearch, await body_of(request, MAX_MESSAGE_BYTES))
    async with request.app[SERVICES].store.transaction() as tx:
        scopes = await _scopes(tx, attempt)
        name = await tx.caches.newest(task.repository_id, scopes, search.paths, search.prefixes)
    return answer(protocol.CacheMatch(name=name))


@routes.put(f"{ATTEMPT}/cache")
async def store_cache(request: web.Request) -> web.Response:
    services, (attempt, task) = request.app[SERVICES], await _attempt_and_task(request)
    key = _key(request)
    if task.fork:
        raise problem(web.HTTPForbidden, "caches are read-only for forks")
    name, paths = request.query.get("name") or None, request.query.get("paths")
    if max(len(name or ""), len(paths or "")) > protocol.MAX_CACHE_NAME_CHARACTERS:
        raise problem(web.HTTPBadRequest, "the cache's name is too long")
    budget, blob = int(services.settings.cache_gigabytes * 1e9), uuid4().hex
    delete_at = services.clock() + DAY_SECONDS  # Unless the cache is entered below.
    checksum, size = await _receive(request, blob, min(budget, MAX_ARCHIVE_BYTES), delete_at)
    async with services.store.transaction() as tx:
        own_scope, *_ = await _scopes(tx, attempt)
        entry = CacheEntry(blob=blob, sha256=checksum, size=size, name=name, paths=paths)
        added = await tx.caches.add(task.repository_id, own_scope, key, entry, services.clock())
        await tx.archive_deletions.forget([blob])
        for each in await tx.caches.evict(task.repository_id, budget) if added else [blob]:
            await tx.archive_deletions.plan(each, services.clock())
    await delete_due_archives(services)
    return web.Response(status=204)


async def _attempt_and_task(request: web.Request) -> tuple[Attempt, Task]:
    attempt = await leased_or_prepared(request)
    assert attempt.task
    return attempt, attempt.task


async def _read_cache(services: Services, entry: CacheEntry) -> AsyncIterator[bytes]:
    """The last chunk waits for the checksum, so that the runner's next try meets a miss."""
    held, chunks = b"", services.store.blobs.read_archive(entry.blob)
    try:
        async for chunk in verified(chunks, entry.sha256, entry.size):
            yield held
            held = chunk
    except ChecksumError:
        await _discard_cache(services, entry)
    yield held


async def _discard_cache(services: Services, entry: CacheEntry) -> None:
    """For one that is lost or damaged, or its key could never be saved again."""
    async with services.store.transaction() as tx:
        await tx.caches.forget([entry.blob])
        await tx.archive_deletions.plan(entry.blob, services.clock())


async def _scopes(tx: Transaction, attempt: Attempt) -> list[str]:
    """A job writes to the first, and also reads its base branch's and the default branch's."""
    run = await tx.runs.get(attempt.run_id)
    subject = await tx.subjects.get(run.subject_id)
    own = f"pull:{subject.key}"
    if subject.event is EventKind.BISECT:
        own = f"bisect:{subject.key}"
    elif isinstance(subject, RefSubject):
        own = f"branch:{subject.ref_event.branch}"
    return [own, f"branch:{run.spec.base_branch}", f"branch:{subject.repository.default_branch}"]


def _key(request: web.Request) -> str:
    key = request.query.get("key", "")
    if not 0 < len(key) <= 1024:
        raise problem(web.HTTPBadRequest, "a cache key has 1 to 1,024 characters")
    return key


async def _receive(request: web.Request, name: str, limit: int, until: float) -> tuple[str, int]:
    if (request.content_length or 0) > limit:
        raise too_large(limit)
    store = request.app[SERVICES].store
    async with store.transaction() as tx:
        await tx.archive_deletions.plan(name, until)
    checksum = request.headers.get(CHECKSUM_HEADER, "")
    chunks = verified(request.content.iter_chunked(CHUNK_BYTES), checksum, limit)
    try:
        return checksum, await store.blobs.write_archive(name, chunks)
    except TooLargeError as error:
        raise too_large(limit) from error
    except FullError as error:
        await note_full_store(request, error)
        raise problem(web.HTTPFailedDependency, "the Flopgate server's store is full") from error
    except (ChecksumError, ConnectionResetError) as error:
        raise problem(web.HTTPBadRequest, str(error)) from error
