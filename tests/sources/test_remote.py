"""Objects on an S3 server and on a web server, both on loopback."""

import gzip
import io
import logging
import pickle
import threading
import traceback
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs

import boto3
import numpy as np
import polars as pl
import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from streampr import evaluate
from streampr.common.errors import InputError
from streampr.sources import Reader
from streampr.sources.blocks import SIZES
from streampr.sources.remote import safe_name

RNG = np.random.default_rng(0)
TABLE = pl.DataFrame({"label": RNG.integers(2, size=3000), "score": RNG.random(3000)})
SECRET = "dummy-secret-key"


def written(writer, frame=TABLE, **options):
    getattr(frame, writer)(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def is_table(found):
    return (found.positive, found.scores) == (list(TABLE["label"]), list(TABLE["score"]))


@pytest.fixture(scope="module")
def server():
    """moto, behind a layer that lists two keys a page, counts bytes and can drop connections."""
    moto = DomainDispatcherApplication(create_backend_app)
    state = SimpleNamespace(sent=0, drops=0, pages=0, refuse=False, signers=set())

    def application(environ, start):
        state.signers.add(environ.get("HTTP_AUTHORIZATION", "").partition("/")[0])
        if state.refuse:
            start("403 Forbidden", [])
            yield f"<Code>AccessDenied</Code>{environ['QUERY_STRING']}{SECRET}".encode()
            return
        if "list-type" in parse_qs(environ["QUERY_STRING"]):
            environ["QUERY_STRING"] += "&max-keys=2"
            state.pages += 1
        body = b"".join(moto(environ, start))
        if len(body) > 5000 and state.drops:
            state.drops -= 1
            yield body[: len(body) // 3]
            raise ConnectionResetError
        state.sent += len(body)
        yield body

    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
    http = make_server("127.0.0.1", 0, application, threaded=True)
    threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
    state.url = f"http://127.0.0.1:{http.port}"
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {
            "AWS_ENDPOINT_URL": state.url,
            "AWS_ACCESS_KEY_ID": "dummy-key",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": "absent",
            "AWS_SHARED_CREDENTIALS_FILE": "absent",
            "NO_PROXY": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        patch.setattr(SIZES, "retries", 2)
        state.client = boto3.client("s3")
        state.client.create_bucket(Bucket="logs")
        yield state
    http.shutdown()


@pytest.fixture
def put(server):
    """`put(key, content)` stores an object and gives its address."""
    server.sent, server.drops, server.pages, server.refuse = 0, 0, 0, False

    def store(key, content):
        server.client.put_object(Bucket="logs", Key=key, Body=content)
        return f"s3://logs/{key}"

    return store


def signed(server, key):
    return server.client.generate_presigned_url("get_object", {"Bucket": "logs", "Key": key})


@pytest.mark.parametrize("writer", ["write_csv", "write_ndjson", "write_parquet", "write_ipc"])
def test_an_object_of_any_format_is_read_in_chunks(read, server, put, chunks_of, writer):
    put("one/a b+[1]", written(writer))
    with chunks_of(20_000):
        assert is_table(read("s3://logs/one/a b+[1]"))
        assert is_table(read(signed(server, "one/a b+[1]")))
        assert is_table(read(put("one/packed", gzip.compress(written(writer)))))


def test_a_prefix_or_a_glob_is_listed_page_by_page_like_a_folder(read, refusal, server, put):
    for name in ("_SUCCESS", "README.md", "_temporary/0/part-0.csv", ".hidden/x.csv", "day=1/"):
        put(f"many/{name}", b"" if name.endswith("/") else b"stray")
    for index, name in enumerate(["day=1/part-2.csv", "day=1/part-10.csv", "day=a%2Fb/part-0.csv"]):
        put(f"many/{name}", f"label,score\n1,{index}\n")
    put("many-more/x.csv", "label,score\n1,9\n")
    for tail in ("", "/", "/*", "/**", "/**/*.csv", "/day=*/part-*.csv"):
        found = read(f"s3://logs/many{tail}", by=("day",))
        assert (found.scores, found.by) == ([0, 1, 2], [("1",), ("1",), ("a/b",)])
    assert server.pages > 12
    assert read("s3://logs/many/day=?/part-?.csv").scores == [0]
    assert "matches no file" in refusal("s3://logs/many/*.csv")
    assert "named twice" in refusal(["s3://logs/many", "s3://logs/many/day=1"])
    parts = pickle.loads(pickle.dumps(Reader("s3://logs/many").split()))
    assert [batch.scores["score"][0] for part in parts for batch in part] == [0, 1, 2]


def test_only_the_wanted_parquet_columns_are_fetched(read, server, put):
    wide = TABLE.with_columns(text=pl.Series([RNG.bytes(500).hex() for _ in range(len(TABLE))]))
    content = written("write_parquet", wide, row_group_size=1000)
    assert is_table(read(put("wide.parquet", content)))
    assert server.sent < len(content) / 4


@pytest.mark.parametrize("writer", ["write_csv", "write_parquet"])
def test_a_dropped_connection_is_taken_up_again_or_reported(read, refusal, server, put, writer):
    address = put("dropping", written(writer))
    server.drops = 2
    assert is_table(read(address))
    assert server.drops == 0
    server.drops = 100
    assert refusal(address).startswith("cannot read s3://logs/dropping: the request failed")


def test_an_object_that_is_replaced_meanwhile_is_refused(put):
    reader = Reader(put("replaced.csv", "label,score\n1,0.5\n"))
    put("replaced.csv", "label,score\n0,0.5\n")
    with pytest.raises(InputError, match="changed while it was being read"):
        list(reader)


def test_a_table_that_keeps_old_files_is_refused(refusal, put):
    put("lake/table=t/_delta_log/00000000000000000000.json", "{}")
    put("lake/table=t/day=1/a.parquet", written("write_parquet"))
    for tail in ("lake", "lake/table=t", "lake/table=t/day=1", "lake/table=t/*/*.parquet"):
        assert "s3://logs/lake/table=t is a Delta table" in refusal(f"s3://logs/{tail}")


def test_a_profile_gives_the_keys(read, server, put, monkeypatch, tmp_path):
    address = put("profile.csv", written("write_csv"))
    (tmp_path / "keys").write_text(
        "[work]\naws_access_key_id=dummy-work\naws_secret_access_key=x\n"
    )
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_PROFILE", "work")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    server.signers.clear()
    assert is_table(read(address))
    assert server.signers == {"AWS4-HMAC-SHA256 Credential=dummy-work"}


def test_no_secret_reaches_a_message_a_page_or_a_state(server, put, tmp_path):
    put("good.csv", written("write_csv"))
    put("bad.csv", "label,score\n1,high\n")
    outputs = {"report": tmp_path / "r.html", "save": tmp_path / "s.state"}
    result = evaluate(signed(server, "good.csv"), **outputs)
    shown = [str(result), *(path.read_text(errors="replace") for path in outputs.values())]
    with_keys = f"s3://dummy-key:{SECRET}@logs/good.csv"
    for refuse, source, expected in (
        (False, signed(server, "bad.csv"), "/logs/bad.csv, line 2"),
        (False, signed(server, "absent.csv"), "no such object"),
        (False, with_keys, "cannot read s3://logs/good.csv: keys belong in the environment"),
        (True, signed(server, "good.csv"), "access is denied"),
        (True, "s3://logs/good.csv", "access is denied"),
    ):
        server.refuse = refuse
        with pytest.raises(InputError, match=expected) as caught:
            evaluate(source)
        shown += traceback.format_exception(caught.value)
    assert not [word for word in (SECRET, "dummy-key", "Signature=") if word in "".join(shown)]


def test_a_web_server_without_ranges_is_read_as_a_stream(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        for writer in ("write_csv", "write_parquet"):
            (tmp_path / writer).write_bytes(written(writer))
            assert is_table(read(f"http://127.0.0.1:{http.server_port}/{writer}?token=1"))
        http.shutdown()


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("https://me:pw@host/a@b.csv?sig=1#x", "https://host/a@b.csv"),
        ("s3://key:se/cret@bucket/a?.csv", "s3://bucket/a?.csv"),
        ("az://box/a.csv?sv=1&sig=2", "az://box/a.csv"),
        (
            "abfss://box@account.dfs.core.windows.net/a",
            "abfss://box@account.dfs.core.windows.net/a",
        ),
    ],
)
def test_a_name_leaves_out_the_login_and_the_query(address, shown):
    assert safe_name(address) == shown


def test_an_unknown_scheme_is_named(refusal):
    assert "an address starts with s3, gs, az or https" in refusal("ftp://127.0.0.1/a.csv")
