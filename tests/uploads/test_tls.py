import pytest

from indexer.base.errors import Error
from symserver.settings import WebOptions
from symserver.web.http.tls import ssl_context
from tests.support import product, tools
from tests.uploads.support import guarded_server, upload


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    directory = tmp_path_factory.mktemp("keys")
    tools.shell(
        """for name in key other; do openssl ecparam -genkey -name prime256v1 -out $name; done
        openssl req -x509 -key key -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -out chain
        openssl pkey -in key -aes128 -passout pass:word -out locked
        sed 3d chain > damaged""",
        directory,
    )
    return directory


def test_upload_and_download_over_https(keys, sample, tmp_path):
    build_id, content = sample.variant(200, padding=5_000_000)
    (tmp_path / "prog").write_bytes(content)
    settings = {"tls_certificate": keys / "chain", "tls_key": keys / "key"}
    with guarded_server(tmp_path / "data", **settings) as server:
        url = f"https://127.0.0.1:{server.port}"
        distrustful = product.symserver("upload", "--server", url, tmp_path / "prog", status=1)
        assert "certificate verify failed" in distrustful.stderr
        assert "again" not in distrustful.stderr
        summary = upload(server, tmp_path / "prog", url=url, env={"SSL_CERT_FILE": keys / "chain"})
        assert summary["build_ids"] == [build_id]
        curl = (
            "curl",
            "-sSf",
            "--noproxy",
            "*",
            "--cacert",
            keys / "chain",
            "-o",
            tmp_path / "got",
        )
        for encoding in ("--compressed", "--no-compressed"):
            tools.run(*curl, encoding, f"{url}/buildid/{build_id}/debuginfo")
            assert (tmp_path / "got").read_bytes() == content


@pytest.mark.parametrize(
    ("certificate", "key", "message"),
    [
        ("absent", "key", "tls_certificate .*absent: No such file"),
        ("chain", "absent", "tls_key .*absent: No such file"),
        ("key", "chain", "holds no certificate"),
        ("chain", None, "holds no private key"),
        ("chain", "other", "not that of the first certificate"),
        ("chain", "locked", "needs a passphrase"),
        ("damaged", "key", "cannot use .*damaged"),
        (None, "key", "without tls_certificate"),
    ],
)
def test_a_bad_certificate_or_key_is_explained(keys, certificate, key, message):
    certificate, key = (name and str(keys / name) for name in (certificate, key))
    with pytest.raises(Error, match=message):
        ssl_context(WebOptions(tls_certificate=certificate, tls_key=key))
