"""The downloader, against a loopback Hub and a temporary cache, with huggingface_hub as the judge of that cache."""

import contextlib
import json
import os
import pty
import random
import shutil
import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import huggingface_hub
import pytest

from harness import driver, run
from mock_hub import MockHub, Reply, etag

ID = "org/model"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
SIZE = 300_000
SMALL = {"config.json": b'{"a": 1}', "tokenizer.json": b'{"b": 2}', "chat_template.jinja": b""}
FILES = SMALL | {WEIGHTS: random.Random(1).randbytes(SIZE)}
UNWANTED = {"README.md": b"#", "pytorch_model.bin": b"bin", "onnx/model.onnx": b"onnx"}
TOKEN = "hf_madeUpForThisTest"
AT_ONCE = {"Retry-After": "0"}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with MockHub() as server:
        server.publish(FILES | UNWANTED)
        monkeypatch.setenv("HF_ENDPOINT", server.url + "//")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "家 home"))
        yield server


def cache():
    return Path(os.environ["HF_HOME"], "hub")


def blobs():
    return {path.name for path in cache().glob("*/blobs/*")}


def fetch(model=ID, what="model", **env):
    done = run(driver("hub_fetch"), what, model, env=env, check=False)
    assert TOKEN not in done.stdout + done.stderr
    return done


def contents(done):
    assert done.returncode == 0, done.stderr
    folder = Path(done.stdout.rstrip("\n"))
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def error(done):
    assert (done.returncode, done.stdout) == (1, "")
    return done.stderr.splitlines()[-1]


def index_of(*shards):
    return json.dumps({"weight_map": {f"tensor{i}": shard for i, shard in enumerate(shards)}}).encode()


def cut(hub, at, ignore_range=False, **changes):
    def fault(request):
        reply = hub.answer(replace(request, offset=0) if ignore_range else request)
        return replace(reply, cut_at=at, headers=reply.headers | AT_ONCE, **changes)

    return fault


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


@contextlib.contextmanager
def started():
    command = [driver("hub_fetch"), "model", ID]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process):
    stdout, stderr = process.communicate(timeout=60)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


@contextlib.contextmanager
def stuck_half_way(hub):
    hub.spoil("GET", WEIGHTS, cut(hub, SIZE // 2, stall=True))
    with started() as process:
        wait_until(lambda: any(path.stat().st_size == SIZE // 2 for path in partial_weights()))
        yield process


def partial_weights():
    return list(cache().glob(f"*/blobs/{etag(WEIGHTS, FILES[WEIGHTS])}.incomplete"))


# ---- Which files, and where ----


def test_ids(hub):
    good = ["a/b", "Org-1/M_2.5", "a/b@v1", "a/b@refs/pr/1", "a/" + "b" * 96]
    bad = ["", "a", "a/", "/a", "a/b/c", "./a", "../a", "a/b--c", "a/b..c", "a/b.git", "a/-b", "a/b c", "a/" + "b" * 97]
    bad += ["a/b@", "a/b@../c", "a/b@/c", "a/b@c\n", "a/b@" + "c" * 256]
    assert [text for text in good + bad if fetch(text, "id").stdout == "yes\n"] == good
    assert "not a model id" in error(fetch("a/b@../c"))


def test_fetches_only_what_is_needed_and_only_once(hub):
    done = fetch(HF_HUB_ETAG_TIMEOUT=1500000000, HF_HUB_DOWNLOAD_TIMEOUT=10**30)
    assert contents(done) == FILES
    assert [line.split()[1] for line in done.stderr.splitlines()] == list(FILES)
    hub.requests.clear()
    again = fetch()
    assert (again.stdout, again.stderr, hub.requests) == (done.stdout, "", [])


def test_huggingface_hub_accepts_the_cache(hub):
    folder = fetch().stdout.rstrip("\n")
    assert huggingface_hub.snapshot_download(ID, cache_dir=cache(), local_files_only=True) == folder
    absent = huggingface_hub.try_to_load_from_cache(ID, "generation_config.json", cache_dir=cache())
    assert absent is huggingface_hub._CACHED_NO_EXIST
    scan = huggingface_hub.scan_cache_dir(cache())
    assert (scan.warnings, scan.size_on_disk) == ([], sum(map(len, FILES.values())))


def test_snapshot_from_huggingface_hub_is_used_offline_and_completed_online(hub):
    for name in ("config.json", WEIGHTS):
        huggingface_hub.hf_hub_download(ID, name, cache_dir=cache(), endpoint=hub.url, token=False)
    before = len(hub.requests)
    assert (set(contents(fetch(HF_HUB_OFFLINE="on"))), len(hub.requests)) == ({"config.json", WEIGHTS}, before)

    hub.spoil("HEAD", "config.json", lambda _: Reply(503))
    done = fetch()
    assert set(contents(done)) == {"config.json", WEIGHTS}
    assert "Using the cached files" in done.stderr

    assert contents(fetch()) == FILES
    assert hub.offsets(WEIGHTS) == [0]


def test_file_list_from_huggingface_hub_shows_that_a_snapshot_is_complete(hub):
    repository = Path(fetch().stdout).parents[1]
    shutil.rmtree(repository / ".no_exist")
    (repository / "trees").mkdir()
    tree = {"format_version": 1, "files": {name: {} for name in FILES}}
    (repository / "trees" / f"{hub.refs['main']}.json").write_text(json.dumps(tree))
    hub.requests.clear()
    assert (contents(fetch()), hub.requests) == (FILES, [])


def test_tokenizer_first_and_weights_later(hub):
    assert contents(fetch(what="tokenizer")) == SMALL
    assert "no safetensors weights" in error(fetch(HF_HUB_OFFLINE=1))
    assert contents(fetch()) == FILES
    assert hub.offsets("tokenizer.json") == [0]


def test_template_for_tools_comes_too(hub):
    files = SMALL | {"additional_chat_templates/tool_use.jinja": b"tools"}
    hub.publish(files)
    assert contents(fetch(what="tokenizer")) == files


def test_shards_on_a_branch_with_slashes(hub):
    shards = {"one.safetensors": b"1", "sub/two #2?.safetensors": b"2"}
    files = SMALL | shards | {INDEX: b"\xef\xbb\xbf" + index_of(*shards, *shards)}
    commit = hub.publish(files | {"unlisted.safetensors": b"3"}, "refs/pr/1")
    assert contents(fetch(f"{ID}@refs/pr/1")) == files
    assert hub.requests[0].path == f"/{ID}/resolve/refs%2Fpr%2F1/config.json"
    hub.requests.clear()
    assert contents(fetch(f"{ID}@{commit}")) == contents(fetch(f"{ID}@refs/pr/1")) == files
    assert hub.requests == []


def test_deleting_the_ref_refreshes_and_reuses_unchanged_files(hub):
    fetch()
    newer = FILES | {"config.json": b"{}"}
    hub.publish(newer)
    assert contents(fetch()) == FILES
    (cache() / "models--org--model/refs/main").unlink()
    assert (contents(fetch()), hub.offsets(WEIGHTS)) == (newer, [0])


def test_deleted_blob_is_fetched_again(hub):
    Path(fetch().stdout.rstrip("\n"), WEIGHTS).resolve().unlink()
    assert contents(fetch()) == FILES


def test_cache_without_links(hub):
    assert (contents(fetch(HF_HUB_DISABLE_SYMLINKS=1)), blobs()) == (FILES, set())


def test_cache_root_follows_the_environment(hub, tmp_path):
    env = {"HOME": tmp_path, "HF_HOME": "", "XDG_CACHE_HOME": ""}
    for name, value, root in [
        ("HF_HOME", "", ".cache/huggingface/hub"),
        ("XDG_CACHE_HOME", tmp_path / "a", "a/huggingface/hub"),
        ("HF_HOME", "~/b", "b/hub"),
        ("HUGGINGFACE_HUB_CACHE", tmp_path / "c", "c"),
        ("HF_HUB_CACHE", tmp_path / "d", "d"),
    ]:
        env[name] = value
        assert Path(fetch(**env).stdout).parents[2] == tmp_path / root


def test_bar_on_a_terminal(hub):
    ours, theirs = pty.openpty()
    subprocess.run([driver("hub_fetch"), "model", ID], stdout=subprocess.DEVNULL, stderr=theirs, check=True, timeout=60)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):  # Linux ends a terminal's output with EIO.
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    assert b"  0% [   " in shown
    assert shown.endswith(b"\r\x1b[KDownloaded model.safetensors (300.0 kB)\r\n")


# ---- Dropped downloads ----


@pytest.mark.parametrize("ignore_range", [False, True])
@pytest.mark.parametrize("at", [0, 1, SIZE // 2, SIZE - 1])
def test_dropped_download_resumes_or_restarts(hub, at, ignore_range):
    hub.spoil("GET", WEIGHTS, cut(hub, at), cut(hub, None, ignore_range))
    assert contents(fetch()) == FILES
    assert hub.offsets(WEIGHTS) == [0, at]
    assert blobs() == {etag(*file) for file in FILES.items()}


def test_progress_renews_the_retries(hub):
    hub.spoil("GET", WEIGHTS, *[cut(hub, SIZE // 10)] * 10)
    assert contents(fetch()) == FILES
    assert hub.offsets(WEIGHTS) == list(range(0, SIZE, SIZE // 10))


def test_retries_end_and_the_next_process_resumes(hub):
    hub.spoil("GET", WEIGHTS, *[cut(hub, 1000, ignore_range=True)] * 6)
    assert "connection" in error(fetch())
    assert not list(cache().rglob(WEIGHTS))
    assert etag(WEIGHTS, FILES[WEIGHTS]) not in blobs()
    assert contents(fetch()) == FILES
    assert hub.offsets(WEIGHTS) == [0] + [1000] * 6


def test_full_disk_is_named_and_the_next_process_resumes(hub):
    limited = run(Path("sh"), "-c", 'ulimit -f 100 && exec "$@"', "sh", driver("hub_fetch"), "model", ID, check=False)
    assert "File too large" in error(limited)
    assert contents(fetch()) == FILES
    assert hub.offsets(WEIGHTS)[1] > 0


# ---- Wrong content ----


@pytest.mark.parametrize(
    ("name", "reply", "message"),
    [
        (WEIGHTS, Reply(200, body=bytes(SIZE)), "wrong hash"),
        ("config.json", Reply(200, body=b'{"a": 2}'), "wrong hash"),
        (WEIGHTS, Reply(200, body=b"<html>Log in</html>"), "login page"),
        (WEIGHTS, Reply(200, {"Content-Length": None}, bytes(SIZE + 1)), f"more than the {SIZE} bytes"),
        (WEIGHTS, Reply(206, {"Content-Range": "bytes 5-6/7"}, b"56"), "range"),
    ],
)
def test_wrong_content_is_discarded(hub, name, reply, message):
    hub.spoil("GET", name, lambda _: reply)
    assert message in error(fetch())
    assert not list(cache().rglob(etag(name, FILES[name]) + "*incomplete"))
    assert contents(fetch()) == FILES


@pytest.mark.parametrize("size", [10, SIZE, SIZE + 1])
def test_damaged_leftover_is_replaced(hub, size):
    fetch(what="tokenizer")
    (cache() / f"models--org--model/blobs/{etag(WEIGHTS, FILES[WEIGHTS])}.incomplete").write_bytes(bytes(size))
    assert contents(fetch()) == FILES


@pytest.mark.parametrize(
    ("headers", "message"),
    [
        ({"X-Repo-Commit": None}, "X-Repo-Commit"),
        ({"X-Repo-Commit": "../" * 13 + "a"}, "X-Repo-Commit"),
        ({"ETag": '"../../../../escaped"'}, "ETag"),
        ({"X-Linked-Size": "-1"}, "size"),
    ],
)
def test_wrong_metadata_writes_nothing(hub, tmp_path, headers, message):
    hub.spoil("HEAD", "config.json", lambda request: Reply(200, hub.answer(request).headers | headers))
    assert f"no valid {message}" in error(fetch())
    assert not list(tmp_path.iterdir())


def test_all_files_come_from_one_commit_though_main_moves(hub):
    def move(request):
        reply = hub.answer(request)
        hub.publish({name: data + b" " for name, data in FILES.items()})
        return reply

    hub.spoil("HEAD", "config.json", move)
    assert contents(fetch()) == FILES


@pytest.mark.parametrize("shard", ["../../../../out.safetensors", "/out.safetensors", "pytorch_model.bin", 3])
def test_index_may_name_only_safetensors_files_in_the_folder(hub, tmp_path, shard):
    hub.publish(SMALL | {INDEX: index_of("one.safetensors", shard), "one.safetensors": b"1", str(shard): b"2"})
    assert "not a safetensors file inside" in error(fetch())
    assert hub.requests[-1].name == INDEX
    assert [path for path in tmp_path.rglob("*") if not path.is_relative_to(cache())] == [cache().parent]


@pytest.mark.slow
def test_the_index_has_a_limit(hub):
    index = index_of("one.safetensors").ljust(64 << 20)
    hub.publish(SMALL | {INDEX: index, "one.safetensors": b"1"})
    assert contents(fetch())["one.safetensors"] == b"1"
    hub.publish(SMALL | {INDEX: index + b" "}, "larger")
    assert f"{INDEX} is over the limit of {64 << 20} bytes" in error(fetch(f"{ID}@larger"))


# ---- Refusals and outages ----


@pytest.mark.parametrize(
    ("reply", "message", "attempts"),
    [
        (Reply(401), "check the name; if it is private or gated, set HF_TOKEN", 1),
        (Reply(404, {"X-Error-Code": "RepoNotFound"}), "no such model", 1),
        (Reply(403, {"X-Error-Code": "GatedRepo"}), "accept its terms", 1),
        (Reply(403, {"X-Error-Message": "Disabled \x1b[2J"}), "refused (HTTP 403 for config.json): Disabled ?[2J", 1),
        (Reply(404, {"X-Error-Code": "RevisionNotFound"}), "no revision 'main'", 2),
        (Reply(404, {"X-Error-Code": "EntryNotFound"}), "repository has no config.json", 2),
        (Reply(404), "HTTP 404", 2),
        (Reply(429, AT_ONCE), "limiting the rate", 6),
        (Reply(429, {"Retry-After": "601"}), "over the limit of 600 s", 1),
        (Reply(503, AT_ONCE), "is failing (HTTP 503", 6),
        (Reply(200, {f"X-{i}": "x" * 1000 for i in range(310)}), "headers over the limit", 1),
    ],
)
def test_each_refusal_has_its_own_error(hub, reply, message, attempts):
    hub.fault = lambda _: reply
    assert message in error(fetch())
    assert len(hub.requests) == attempts


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (SMALL | {"pytorch_model.bin": b"bin"}, "no safetensors weights"),
        (SMALL | {INDEX: index_of("lost.safetensors")}, "repository has no lost.safetensors"),
        (SMALL | {INDEX: b"{"}, f"{INDEX}: invalid JSON at line 1"),
        (SMALL | {INDEX: b"{}"}, "no weight_map"),
    ],
)
def test_repository_without_usable_weights(hub, files, message):
    hub.publish(files)
    assert message in error(fetch())


@pytest.mark.parametrize(
    ("reply", "seconds"),
    [
        (Reply(429, {"RateLimit": '"api";r=0;t=55', "Retry-After": "7"}), 56),
        (Reply(429, {"RateLimit": '"api";r=9;t=55', "Retry-After": "7"}), 7),
        (Reply(503, {"Retry-After": "600"}), 600),
    ],
)
def test_waits_as_told_until_cancelled(hub, reply, seconds):
    hub.fault = lambda _: reply
    with started() as process:
        assert process.stderr.readline().startswith(f"Retry 1 of 5 in {seconds} s")
        process.send_signal(signal.SIGINT)
        assert "cancelled" in error(finish(process))
    assert len(hub.requests) == 1


def test_the_retry_comes_after_the_wait(hub):
    hub.spoil("HEAD", "config.json", lambda _: Reply(429, {"Retry-After": "1"}))
    start = time.monotonic()
    assert contents(fetch()) == FILES and time.monotonic() >= start + 1


@pytest.mark.slow
def test_backs_off_from_one_second_to_eight(hub):
    hub.fault = lambda _: Reply(0)
    done = fetch()
    assert "connection" in error(done)
    assert [line.split()[5] for line in done.stderr.splitlines()[:-1]] == ["1", "2", "4", "8", "8"]


@pytest.mark.parametrize(("method", "variable"), [("HEAD", "HF_HUB_ETAG_TIMEOUT"), ("GET", "HF_HUB_DOWNLOAD_TIMEOUT")])
def test_stall_times_out(hub, method, variable):
    hub.spoil(method, WEIGHTS, cut(hub, 5, stall=True) if method == "GET" else lambda _: Reply(0, stall=True))
    done = fetch(**{variable: 1})
    assert contents(done) == FILES
    assert "sent nothing for 1 s" in done.stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HF_HUB_OFFLINE", "True"),
        ("TRANSFORMERS_OFFLINE", "yes"),
        ("HF_HUB_ETAG_TIMEOUT", "soon"),
        ("HF_TOKEN", f"{TOKEN}\r\nX-More: 1"),
        ("HF_ENDPOINT", "127.0.0.1"),
    ],
)
def test_setting_that_prevents_a_download_is_named_and_spares_the_cache(hub, name, value):
    assert name in error(fetch(**{name: value}))
    assert hub.requests == []
    fetch()
    assert contents(fetch(**{name: value})) == FILES


# ---- Redirects and the token ----


def test_token_sources(hub, tmp_path):
    Path(os.environ["HF_HOME"]).mkdir()
    Path(os.environ["HF_HOME"], "token").write_bytes(b"\xef\xbb\xbfhome\r\n")
    (tmp_path / "token").write_text("path\n")
    hub.fault = lambda _: Reply(401)
    env = {}
    for name, value, sent in [
        ("HF_TOKEN", "", "Bearer home"),
        ("HF_TOKEN_PATH", tmp_path / "token", "Bearer path"),
        ("HUGGING_FACE_HUB_TOKEN", "old", "Bearer old"),
        ("HF_TOKEN", " new ", "Bearer new"),
        ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", None),
    ]:
        env[name] = value
        fetch(**env)
        assert hub.requests[-1].authorization == sent


def test_file_server_never_sees_the_token(hub):
    with MockHub() as file_server:
        file_server.commits = hub.commits
        file_server.spoil("GET", WEIGHTS, cut(file_server, 7))

        def redirect(request):
            if request.path.startswith("/old/name"):
                return Reply(307, {"Location": request.path.replace("old/name", ID)})
            if request.name != WEIGHTS:
                return None
            headers = hub.answer(request).headers
            linked = {"X-Linked-Etag": headers["ETag"], "X-Linked-Size": str(SIZE), "ETag": '"other"'}
            return Reply(302, headers | linked | {"Location": file_server.url + request.path}, b"Found")

        hub.fault = redirect
        assert contents(fetch("old/name", HF_TOKEN=TOKEN)) == FILES
    assert {request.authorization for request in hub.requests} == {f"Bearer {TOKEN}"}
    assert [(r.method, r.offset, r.authorization) for r in file_server.requests] == [("GET", 0, None), ("GET", 7, None)]


@pytest.mark.parametrize("method", ["HEAD", "GET"])
def test_redirect_limit(hub, method):
    hub.spoil(method, WEIGHTS, *[lambda request: Reply(302, {"Location": request.path})] * (11 + 10))
    assert "limit of 10 redirects" in error(fetch())
    assert contents(fetch()) == FILES


def test_reply_headers_just_under_the_limit_are_taken(hub):
    def padded(request):
        reply = hub.answer(request)
        return replace(reply, headers=reply.headers | {f"X-{i:03}": "x" * 1015 for i in range(299)})

    hub.spoil("GET", WEIGHTS, padded)
    assert contents(fetch()) == FILES


def test_redirect_to_a_local_file_is_refused(hub, tmp_path):
    (tmp_path / "local").write_bytes(FILES[WEIGHTS])
    hub.spoil("GET", WEIGHTS, lambda _: Reply(302, {"Location": (tmp_path / "local").as_uri()}))
    assert "not http or https" in error(fetch())


# ---- Several processes ----


def test_three_processes_finish_what_a_killed_one_began(hub):
    with stuck_half_way(hub) as holder, contextlib.ExitStack() as stack:
        others = [stack.enter_context(started()) for _ in range(3)]
        for process in others:
            assert "Waiting for another process" in process.stderr.readline()
        holder.kill()
        assert [contents(finish(process)) for process in others] == [FILES] * 3
    assert hub.offsets(WEIGHTS) == [0, SIZE // 2]
    assert blobs() == {etag(*file) for file in FILES.items()}


def test_cancelled_download_resumes(hub):
    with stuck_half_way(hub) as holder, started() as waiter:
        assert "Waiting for another process" in waiter.stderr.readline()
        for process in (waiter, holder):
            process.send_signal(signal.SIGINT)
            assert "cancelled" in error(finish(process))
    assert (contents(fetch()), hub.offsets(WEIGHTS)) == (FILES, [0, SIZE // 2])
