"""A tiny private image registry on loopback, which serves variants of the test image."""

import base64
import contextlib
import hashlib
import io
import json
import tarfile

import docker
from aiohttp import web

from tests.support.docker import IMAGE

USERNAME, PASSWORD = "ci", "dummy-password"
_LOGIN = "Basic " + base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()
_MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"


class Registry:
    def __init__(self):
        self.down = False
        self.private = True
        self._blobs = {}
        with contextlib.closing(docker.from_env()) as client:
            saved = b"".join(client.api.get_image(IMAGE))
        with tarfile.open(fileobj=io.BytesIO(saved)) as tar:
            [contents] = json.load(tar.extractfile("manifest.json"))
            self._config = json.load(tar.extractfile(contents["Config"]))
            self._layers = [tar.extractfile(name).read() for name in contents["Layers"]]

    def publish(self, version):
        """Moves the tag to an image in which $VERSION is `version`."""
        config = {**self._config, "config": {"Env": [f"VERSION={version}"]}}
        manifest = {
            "schemaVersion": 2,
            "mediaType": _MANIFEST,
            "config": self._store("container.image.v1+json", json.dumps(config).encode()),
            "layers": [self._store("image.rootfs.diff.tar.gzip", each) for each in self._layers],
        }
        self._blobs["latest"] = json.dumps(manifest).encode()
        self._store("", self._blobs["latest"])

    @contextlib.asynccontextmanager
    async def serving(self):
        app = web.Application()
        app.router.add_get("/v2/{path:.*}", self._get)
        runner = web.AppRunner(app, shutdown_timeout=0.01)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.image = f"127.0.0.1:{runner.addresses[0][1]}/dev"
        try:
            yield self
        finally:
            await runner.cleanup()
            self.forget_pulls()

    def forget_pulls(self):
        with contextlib.closing(docker.from_env()) as client:
            for image in client.api.images(self.image, quiet=True):
                client.api.remove_image(image, force=True)

    def _store(self, kind, data):
        digest = "sha256:" + hashlib.sha256(data).hexdigest()
        self._blobs[digest] = data
        return {"mediaType": f"application/vnd.docker.{kind}", "size": len(data), "digest": digest}

    async def _get(self, request):
        if self.down:
            raise web.HTTPServiceUnavailable
        if self.private and request.headers.get("Authorization") != _LOGIN:
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="test"'})
        body = self._blobs.get(request.path.rpartition("/")[2], b"{}")
        return web.Response(body=body, content_type=_MANIFEST)
