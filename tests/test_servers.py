"""HTTP, TLS, S3, Google and Azure as their specifications allow them to behave, on mocks.

Each test gives the endpoint and made-up credentials, so nothing but its own mock is contacted.
"""

import base64
import json
import os
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import batchwell as bw
import pytest

KEYS = {"access_key_id": "made-up-id", "secret_access_key": "made-up-secret"}
AZURE_KEY = base64.b64encode(b"made-up-key").decode()
OBJECTS = {
    "t/a-1.csv": b"n\n1\n",
    "t/a-2.csv": b"n\n2\n",
    "t/b.csv": b"n\n3\n",
    "t/deep/a-3.csv": b"n\n4\n",
}
MODIFIED = "Mon, 05 Jan 2026 00:00:00 GMT"


@pytest.fixture(autouse=True)
def _no_other_settings(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "CLOUDSDK_", "IDENTITY_", "STORAGE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


class Store(BaseHTTPRequestHandler):
    """Serves `OBJECTS` from any bucket, after `server.intercept` has had its say."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)
        return True

    def do_GET(self):
        url = urlsplit(self.path)
        self.query = {name: values[0] for name, values in parse_qs(url.query).items()}
        self.server.seen.append((unquote(url.path), self.query, self.headers))
        if self.server.intercept(self):
            return None
        if "list-type" in self.query or "comp" in self.query:
            return self.listing()
        if (body := self.server.objects.get(unquote(url.path).partition("/data/")[2])) is None:
            return self.answer(404)
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        last = min(last, len(body) - 1)
        about = {"ETag": '"1"', "Last_Modified": MODIFIED}
        part = f"bytes {first}-{last}/{len(body)}"
        return self.answer(206, body[first : last + 1], Content_Range=part, **about)

    do_HEAD = do_GET

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.do_GET()

    def listing(self):
        prefix, is_flat = self.query.get("prefix", ""), "delimiter" in self.query
        rests = [key.removeprefix(prefix) for key in self.server.objects if key.startswith(prefix)]
        folders = {
            prefix + rest.partition("/")[0] + "/" for rest in rests if is_flat and "/" in rest
        }
        keys = [prefix + rest for rest in rests if not (is_flat and "/" in rest)]
        sized = [(key, len(self.server.objects[key])) for key in keys]
        if "comp" in self.query:
            items = [f"<BlobPrefix><Name>{name}</Name></BlobPrefix>" for name in folders] + [
                f"<Blob><Name>{key}</Name><Properties><Last-Modified>{MODIFIED}</Last-Modified>"
                f"<Etag>1</Etag><Content-Length>{size}</Content-Length>"
                "<Content-Type>text/csv</Content-Type></Properties></Blob>"
                for key, size in sized
            ]
            body = f"<EnumerationResults><Blobs>{''.join(items)}</Blobs></EnumerationResults>"
        else:
            items = [
                f"<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>" for name in folders
            ]
            items += [
                f"<Contents><Key>{key}</Key><Size>{size}</Size><ETag>1</ETag>"
                "<LastModified>2026-01-05T00:00:00Z</LastModified></Contents>"
                for key, size in sized
            ]
            body = f"<ListBucketResult>{''.join(items)}</ListBucketResult>"
        return self.answer(200, body.encode())


@contextmanager
def serving(intercept=lambda request: False, objects=OBJECTS, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Store) as server:
        server.intercept, server.objects, server.seen = intercept, objects, []
        server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        server.daemon_threads, server.block_on_close = True, False
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def values(source, **options):
    return bw.open(source, storage_options=options)[:]["n"].tolist()


def signatures(server):
    return {headers["Authorization"] for path, _, headers in server.seen if "/data" in path}


@pytest.mark.parametrize("wait", [lambda: "1", lambda: formatdate(time.time() + 2, usegmt=True)])
def test_retry_after_is_honoured(wait):
    began = []

    def throttle(request):
        began.append(time.monotonic())
        return began[-1] < began[0] + 1 and request.answer(429, Retry_After=wait())

    with serving(throttle) as server:
        assert values(f"{server.url}/data/t/b.csv", retries=1) == [3]
    closed = serving(lambda request: request.answer(503, Retry_After=86400))
    with closed as server, pytest.raises(OSError, match="86400 seconds"):
        values(f"{server.url}/data/t/b.csv")


def test_a_redirect_is_remembered_until_it_expires():
    ticket = ["first"]

    def redirect(request):
        if request.path.startswith("/hub"):
            return request.answer(302, Location=f"/data/big.csv?ticket={ticket[0]}")
        return request.query["ticket"] != ticket[0] and request.answer(403)

    rows = b"n\n" + b"".join(b"%d\n" % n for n in range(100_000))
    with serving(redirect, {"big.csv": rows}) as server:
        ds = bw.open(f"{server.url}/hub/big.csv")
        assert [ds[n]["n"] for n in (5, 50_000)] == [5, 50_000]
        ticket[0] = "second"
        assert [ds[n]["n"] for n in (20_000, 80_000)] == [20_000, 80_000]
    assert [path for path, *_ in server.seen].count("/hub/big.csv") == 2


def test_http_may_send_a_whole_file_an_empty_one_and_an_accented_name():
    def whole(request):
        body, about = b"" if "empty" in request.path else b"n\n7\n", {"ETag": '"1"'}
        about["Content_Disposition"] = 'attachment; filename="é.csv"'
        first, last = map(int, request.headers.get("Range", "=0-9").split("=")[1].split("-"))
        if last + 1 - first >= len(body):
            return request.answer(200, body, **about)
        part = f"bytes {first}-{last}/{len(body)}"
        return request.answer(206, body[first : last + 1], Content_Range=part, **about)

    with serving(whole) as server, pytest.warns(bw.Warning, match="empty.csv"):
        assert values([f"{server.url}/empty.csv", f"{server.url}/a.csv"]) == [7]


def test_a_bucket_is_followed_to_its_region_once():
    def elsewhere(request):
        is_right = "/eu-north-1/" in request.headers["Authorization"]
        return not is_right and request.answer(301, x_amz_bucket_region="eu-north-1")

    with serving(elsewhere) as server:
        assert values("s3://data/t/a-*.csv", endpoint=server.url, **KEYS) == [1, 2]
    assert sum("/us-east-1/" in headers["Authorization"] for *_, headers in server.seen) == 1


def test_a_timeout_under_status_400_is_retried_and_another_code_is_not():
    def refuse(request):
        body = f"<Error><Code>{code}</Code></Error>".encode()
        return len(request.server.seen) == 1 and request.answer(400, body)

    code = "RequestTimeout"
    with serving(refuse) as server:
        assert values("s3://data/t/b.csv", endpoint=server.url, **KEYS) == [3]
    code = "InvalidArgument"
    with serving(refuse) as server, pytest.raises(OSError, match=code):
        values("s3://data/t/b.csv", endpoint=server.url, **KEYS)


def cloud(scheme, server):
    """Options as fsspec names them, and how the requests must be signed."""
    s3fs = {"key": "made-up-id", "secret": "made-up-secret", "use_ssl": False}
    s3fs |= {"client_kwargs": {"endpoint_url": server.url}, "config_kwargs": {"read_timeout": 9}}
    connection = f"AccountName=me;AccountKey={AZURE_KEY};BlobEndpoint={server.url}/me"
    return {
        "s3": (s3fs, "AWS4-HMAC-SHA256 Credential=made-up-id/"),
        "gs": ({"endpoint_url": server.url, "token": "made-up-token"}, "Bearer made-up-token"),
        "az": ({"connection_string": connection}, "SharedKey me:"),
    }[scheme]


@pytest.mark.parametrize("scheme", ["s3", "gs", "az"])
def test_each_cloud_is_listed_by_prefix_and_delimiter_and_read(scheme):
    with serving(objects=OBJECTS | {"t/": b"", "t/deep/": b"", "other//odd": b""}) as server:
        options, signature = cloud(scheme, server)
        assert values(f"{scheme}://data/t/a-*.csv", **options) == [1, 2]
        listed = [query for _, query, _ in server.seen if "prefix" in query]
        assert (listed[0]["prefix"], listed[0]["delimiter"]) == ("t/a-", "/")
        assert not any(query["prefix"] in ("t/", "t/deep/") for query in listed)
        assert values(f"{scheme}://data/t", **options) == [1, 2, 3, 4]
        with pytest.raises(FileNotFoundError, match=f"{scheme}://data/t/c.csv"):
            values(f"{scheme}://data/t/c.csv", **options)
    assert all(own.startswith(signature) for own in signatures(server))


@pytest.mark.parametrize("scheme", ["s3", "gs", "az"])
@pytest.mark.parametrize("status", [400, 403, 500])
def test_no_message_shows_a_secret_that_a_server_echoes(scheme, status):
    def echo(request):
        return request.answer(status, f"{request.headers} made-up-secret {AZURE_KEY}".encode())

    with serving(echo) as server:
        options = cloud(scheme, server)[0] | {"retries": 0}
        for source in (f"{scheme}://data/t/b.csv", f"{server.url}/data/t/b.csv?sig=made-up"):
            with pytest.raises(OSError, match=r"t/b\.csv") as caught:
                values(source, **options if "sig" not in source else {"retries": 0})
            assert "made-up" not in str(caught.value) and AZURE_KEY not in str(caught.value)


def test_amazon_credentials_are_found_in_amazons_order(monkeypatch, tmp_path):
    def agent(request):
        keys = {"AccessKeyId": "container", "SecretAccessKey": "made-up", "Token": "made-up"}
        body = json.dumps(keys | {"Expiration": "2099-01-01T00:00:00Z"}).encode()
        return request.path == "/agent" and request.answer(200, body)

    def signer(**options):
        server.seen.clear()
        assert values("s3://data/t/b.csv", **options) == [3]
        (key, _, region, *_) = signatures(server).pop().split("Credential=")[1].split("/")
        return key, region

    def profile(name):
        return f"[{name}]\naws_access_key_id = {name}\naws_secret_access_key = made-up\n"

    with serving(agent) as server:
        (folder := tmp_path / ".aws").mkdir()
        place = f"region = eu-west-3\nendpoint_url = {server.url}\n"
        (folder / "config").write_text(f"[default]\n{place}[profile lab]\n{place}")
        with pytest.raises(PermissionError, match="AWS_EC2_METADATA_DISABLED"):
            signer(endpoint=server.url)
        assert not server.seen
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{server.url}/agent")
        assert signer(endpoint=server.url) == ("container", "eu-west-3")
        (folder / "credentials").write_text(profile("default") + profile("lab"))
        assert signer(endpoint=server.url) == ("default", "eu-west-3")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "variable")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
        assert signer(endpoint=server.url) == ("variable", "eu-west-3")
        assert signer(endpoint=server.url, profile="lab") == ("lab", "eu-west-3")
        assert signer(endpoint=server.url, **KEYS) == ("made-up-id", "eu-west-3")


def test_variables_of_google_and_azure_are_read_and_options_beat_them(monkeypatch, tmp_path):
    (odd := tmp_path / "odd.json").write_text('{"type": "external_account"}')
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(odd))
    with serving() as server:
        assert values("gs://data/t/b.csv", endpoint=server.url, anonymous=True) == [3]
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        assert values("gs://data/t/b.csv") == [3]
        assert signatures(server) == {None}
        connection = cloud("az", server)[0]["connection_string"]
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", connection)
        assert values("az://data/t/b.csv") == [3]
        assert server.seen[-1][2]["Authorization"].startswith("SharedKey me:")
        assert values("az://data/t/b.csv", sas_token="sig=made-up") == [3]
        assert server.seen[-1][1] == {"sig": "made-up"}


@pytest.fixture
def certificate(tmp_path):
    """A server's TLS context for 127.0.0.1, and the file of the authority that signed it."""

    def make(name, *more):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*command.split(), *files, *more], cwd=tmp_path, check=True)

    make("authority")
    signed = ["-CA", "authority.pem", "-CAkey", "authority.key"]
    signed += ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    make("server", *signed)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    return context, tmp_path / "authority.pem"


def test_tls_trusts_only_the_certificates_that_it_is_told_of(certificate, monkeypatch):
    context, authority = certificate
    with serving(tls=context) as server:
        url, s3 = f"{server.url}/data/t/b.csv", {"endpoint": server.url, **KEYS}
        for source, options in [(url, {}), ("s3://data/t/b.csv", s3)]:
            with pytest.raises(OSError, match="certificate is not trusted"):
                values(source, **options)
            assert values(source, verify=authority, **options) == [3]
            assert values(source, verify=False, **options) == [3]
        monkeypatch.setenv("AWS_CA_BUNDLE", str(authority))
        assert values("s3://data/t/b.csv", **s3) == [3]


def test_a_web_identity_beats_the_default_profile(certificate, monkeypatch, tmp_path):
    def sts(request):
        body = (
            "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>"
            "<AccessKeyId>web</AccessKeyId><SecretAccessKey>made-up</SecretAccessKey>"
            "<SessionToken>made-up</SessionToken><Expiration>2099-01-01T00:00:00Z</Expiration>"
            "</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"
        )
        return request.command == "POST" and request.answer(200, body.encode())

    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text(
        "[default]\naws_access_key_id = default\naws_secret_access_key = made-up\n"
    )
    (tmp_path / "token").write_text("made-up")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::1:role/made-up")
    with serving(sts, tls=certificate[0]) as server:
        options = {"endpoint": server.url, "aws_endpoint_url_sts": server.url}
        assert values("s3://data/t/b.csv", verify=certificate[1], **options) == [3]
    assert all("Credential=web/" in own for own in signatures(server))
