import gzip
import subprocess
import tarfile

import pytest

from sweeplaw.catalog.uploads import read_upload
from sweeplaw.client.code import folder_files, folder_to_send, packed
from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput
from sweeplaw.spec.secrets import secrets_among
from tests.support.programs import archive, program_spec, project
from tests.support.sweeps import small_spec


@pytest.fixture
def database_url():
    return None


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def test_a_repository_is_sent_as_git_sees_it_with_its_commit(api, tmp_path):
    root = project(tmp_path / "repository", **{".gitignore": "*.pt\n!kept.pt\ndata/\n"})
    names = [
        "a.pt",
        "kept.pt",
        "data__big",
        "src__data__loader.py",
        ".env",
        ".root",
        "venv__pyvenv.cfg",
        "src__b.log",
    ]
    folder = project(root / "part", **dict.fromkeys(names, ""), **{"src__.gitignore": "*.log"})
    (folder / "loop").symlink_to(folder)
    git(root, "init")
    git(root, "add", "-f", "part/.root", "part/src/data", "part/train.py")
    git(root, "commit", "-m", "first")
    files = folder_files(folder, {}, ())
    assert sorted(files) == [".root", ".sweeplaw-origin", "kept.pt", "src/data/loader.py", "train.py"]
    assert folder_files(folder, {"inputs": "data"}, ()).keys() - files.keys() == {"data/big"}
    code = api.post("/code", content=packed(files)).json()["id"]
    sweep = api.post("/sweeps", json=program_spec(code=code)).json()
    assert (sweep["commit"], sweep["dirty"]) == (git(root, "rev-parse", "HEAD"), True)


def test_too_large_a_folder_is_refused_by_its_largest_file(tmp_path):
    with (project(tmp_path) / "weights.bin").open("wb") as file:
        file.truncate(limits.CODE_BYTES + 1)
    with pytest.raises(InvalidInput, match=r"weights\.bin.*inputs"):
        folder_files(tmp_path, {}, ())


def test_a_folder_is_sent_only_where_the_spec_needs_it(tmp_path):
    plugin = 'from sweeplaw_trainers import model\n@model("mine")\ndef build(): ...'
    folder = project(tmp_path, "import sweeplaw_trainers; print('mine')", **{"plugins__a.py": plugin})
    specs = program_spec(), small_spec(model=["mlp", "mine"]), small_spec(model="mlp"), {"trainer": "theirs"}
    assert [folder_to_send(spec, folder, ()) for spec in specs] == [folder, folder / "plugins", None, None]


def test_links_within_an_archive_become_copies():
    members = ("./a/b", b"text", {"mode": 0o755}), ("a/c", b"", {"type": tarfile.SYMTYPE, "linkname": "b"})
    assert dict(read_upload(archive(*members)).files()) == {".modules": b"", "a/b": b"text", "a/c": b"text"}


@pytest.mark.parametrize(
    ("make", "status", "words"),
    [
        (lambda: archive(("../a", b"")), 422, "outside"),
        (lambda: archive(("/tmp/a", b"")), 422, "outside"),
        (lambda: archive(("a", b"", {"type": tarfile.SYMTYPE, "linkname": "../../b"})), 422, "link"),
        (lambda: archive(("a", b"", {"type": tarfile.FIFOTYPE})), 422, "neither a file"),
        (lambda: archive(("a", b""), ("a/b", b"")), 422, "both a file and a folder"),
        (lambda: archive(("a" * 300, b"")), 422, "too long"),
        (lambda: archive((".sweeplaw-origin", b"[]")), 422, "origin"),
        (lambda: archive(("a", b"text" * 1000))[:-30], 422, "not a whole"),
        (lambda: b"PK", 422, "not a whole"),
        (
            lambda: archive(*((str(number), b"") for number in range(limits.CODE_FILES + 1))),
            422,
            "20,000 files",
        ),
        (lambda: gzip.compress(bytes(2**24)) * 1000, 413, "larger than"),
        (
            lambda: archive(
                ("a", bytes(2**24)),
                *((str(n), b"", {"type": tarfile.LNKTYPE, "linkname": "a"}) for n in range(99)),
            ),
            413,
            "larger than",
        ),
    ],
)
def test_bad_archives(api, make, status, words):
    reply = api.post("/code", content=make())
    assert (reply.status_code, words in reply.json()["detail"]) == (status, True)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (program_spec("python train.py {args} > log"), "no shell"),
        (program_spec("A=1 python train.py {args}"), "under `env`"),
        (program_spec("python train.py {y}"), "placeholder"),
        (program_spec("python train.py"), "never passes x"),
        (program_spec("python 'train.py {args}"), "quotation"),
        (program_spec("python train.py --a={args}"), "set it apart"),
        (program_spec(metrics={"loss": r"loss \S+"}), "brackets"),
        (program_spec(inputs=["../data"]), "within"),
        (program_spec(code="0" * 24), "no such upload"),
        (program_spec(keep="best"), "only the built-in trainer"),
        (program_spec(resources={"gpu": 1.5}), "resources.gpu"),
        (small_spec() | {"resources": {"nodes": 2}}, "only a `command`"),
        ({"command": "python train.py {args}", "parameters": {}}, "objective"),
    ],
)
def test_bad_specs(api, spec, words):
    reply = api.post("/sweeps/preview", json=spec)
    assert (reply.status_code, words in reply.json()["detail"]) == (422, True)


def test_which_variables_are_secret():
    hidden = dict.fromkeys(["HF_TOKEN", "WANDB_API_KEY", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY"], "hunter2")
    hidden |= {"DB": "postgresql://me:hunter3@host/db", "OTHER": "hf_" + "aB3" * 10}
    shown = {"TOKENIZERS_PARALLELISM": "false", "HF_HOME": "/scratch/hf", "NCCL_DEBUG": "INFO"}
    assert secrets_among(hidden | shown) == hidden
    assert secrets_among({"MAX_TOKEN": "1024", "USE_AUTH": "true", "DB_PASSWORD": "1024"}) == {
        "DB_PASSWORD": "1024"
    }


@pytest.mark.parametrize(
    ("source", "is_sent"),
    [
        ("@trainer(metrics=[\n'loss'])\ndef mine(config, report): ...", True),
        ("sweeplaw_trainers.trainer(name='mine')(print)", True),
        ("@trainer\ndef mine(config, report: ...", True),
        ("text = '@trainer(\"mine\")'  # trainer('mine')", False),
        ("def mine(): ...", False),
    ],
)
def test_a_folder_takes_the_place_of_the_servers_plugins_only_if_it_registers_the_name(
    tmp_path, source, is_sent
):
    (tmp_path / "own.py").write_text(f"from sweeplaw_trainers import trainer\n{source}")
    assert folder_to_send({"trainer": "mine"}, tmp_path, ()) == (tmp_path if is_sent else None)
