"""PostgreSQL behind pgbouncer, with TLS, and by any URL. psql says what a URL should do."""

import asyncio
import os
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from indexer.base.errors import StoreError
from indexer.store.catalog.drivers.postgres_connector import PostgresConnector
from tests.cluster.support import Place, functions
from tests.support import tools
from tests.support.backends import PgBouncer, Postgres, reserved_port, running

PASSWORD = "hunter2+#"
SESSION = (
    "SELECT concat_ws(' ', current_user, current_database(), ssl, version, client_dn,"
    " current_setting('work_mem'), nullif(nullif(current_setting('application_name'), 'psql'),"
    " 'symserver')) FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
)


class SecurePostgres(Postgres):
    """Its certificate is for localhost. `app` needs a password, and `robot` a certificate."""

    def __init__(self, directory, port):
        super().__init__(directory, port)
        new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE"
        tools.shell(
            f"""for ca in ca other; do {new} -subj /CN=$ca -keyout $ca.key -out $ca.crt; done
            {new} {signed} -subj /CN=robot -keyout robot.key -out robot.crt
            {new} {signed} -subj /CN=db -addext subjectAltName=DNS:localhost \\
                -keyout data/server.key -out data/server.crt
            openssl pkey -in robot.key -aes128 -passout pass:hunter2 -out locked.key
            printf '[ca]\\ndefault_ca=it\\n[it]\\ndatabase=revoked\\ndefault_md=sha256\\n' >ca.cnf
            touch revoked
            openssl ca -config ca.cnf -cert ca.crt -keyfile ca.key -revoke data/server.crt
            openssl ca -config ca.cnf -cert ca.crt -keyfile ca.key -gencrl -crldays 1 -out ca.crl
            printf "ssl = on\\nssl_ca_file = '../ca.crt'\\n" >>data/postgresql.conf""",
            directory,
        )
        rules = "host all sym all trust\nhostssl all robot all cert\nhost all app all scram-sha-256"
        (directory / "data/pg_hba.conf").write_text(rules)
        if self.user:
            shutil.chown(directory / "data/server.key", self.user)


@pytest.fixture(scope="module")
def secure():
    with running(SecurePostgres) as server:
        roles = f"CREATE USER app PASSWORD '{PASSWORD}'; CREATE USER robot"
        server.sql(server.url("postgres"), roles)
        yield server


@pytest.fixture
def url_of(secure, monkeypatch):
    """A whole URL with {port} in it, or just its query. Relative paths are the server's files."""
    monkeypatch.chdir(secure.directory)
    monkeypatch.setenv("HOME", str(secure.directory))
    monkeypatch.setenv("SSL_CERT_FILE", "ca.crt")
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    services = "[good]\nsslmode=disable\napplication_name=1%\n[bound]\nchannel_binding=require\n"
    (secure.directory / ".pg_service.conf").write_text(services)
    monkeypatch.setenv("PGSERVICEFILE", ".pg_service.conf")
    start = f"postgresql://app:{PASSWORD}@localhost:{{port}}/postgres?"
    with reserved_port() as closed:
        ports = {"port": secure.port, "closed": closed}
        yield lambda text: (text if "://" in text else start + text).format(**ports)


def ask(url, *queries):
    async def work():
        connection = await PostgresConnector(url).connect()
        try:
            return [await connection.fetchval(query) for query in queries]
        finally:
            await connection.close()

    return asyncio.run(work())


def refusal(url):
    with pytest.raises(StoreError) as caught:
        ask(url)
    assert "hunter2" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        "connect_timeout=10&keepalives=1&keepalives_idle=30&keepalives_interval=5",
        "keepalives_count=3&tcp_user_timeout=9000&client_encoding=LATIN1&sslcompression=0",
        "channel_binding=prefer&gssencmode=disable&sslsni=1&krbsrvname=x&replication=false",
        "application_name=a+b%20c&fallback_application_name=d&options=-c%20work_mem%3D7MB",
        "sslmode=disable",
        "sslmode=allow",
        "ssl=true",
        "sslmode=require&ssl_max_protocol_version=TLSv1.2",
        "sslmode=verify-full&sslrootcert=ca.crt",
        "sslmode=verify-ca&sslrootcert=ca.crt&host=127.0.0.1",
        "sslmode=verify-full&sslrootcert=ca.crt&hostaddr=127.0.0.1",
        "host=name.invalid&hostaddr=127.0.0.1",
        "user=robot&sslcert=robot.crt&sslkey=robot.key",
        "user=robot&sslmode=require&sslcert=robot.crt&sslkey=locked.key&sslpassword=hunter2",
        "dbname=template1&service=good",
        "target_session_attrs=prefer-standby",
        "postgres://sym@127.0.0.1:{closed},127.0.0.1:{port}/postgres?target_session_attrs=primary",
        "postgres://?host=127.0.0.1,127.0.0.1&port={closed},{port}&user=sym&dbname=postgres",
    ],
)
def test_a_url_gives_the_session_that_psql_gets(secure, url_of, text):
    assert ask(url_of(text), SESSION) == secure.sql(url_of(text), SESSION)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sslmode=verify-full", "needs sslrootcert"),
        ("sslmode=verify-ca&sslrootcert=absent", "sslrootcert absent: No such file"),
        ("sslmode=verify-ca&sslrootcert=ca.cnf", "sslrootcert ca.cnf: no certificate"),
        ("sslmode=require&sslrootcert=other.crt", "certificate is not trusted"),
        ("sslmode=verify-full&sslrootcert=ca.crt&host=127.0.0.1", "not valid for '127.0.0.1'"),
        ("sslmode=verify-full&sslrootcert=ca.crt&host=x.invalid&hostaddr=127.0.0.1", "'x.invalid'"),
        ("sslmode=verify-ca&sslrootcert=ca.crt&sslcrl=ca.crl", "certificate revoked"),
        ("sslmode=require&sslcert=robot.crt&sslkey=absent", "sslkey absent: No such file"),
        ("sslmode=require&sslcert=robot.crt&sslkey=other.key", "key values mismatch"),
        ("sslmode=require&sslcert=robot.crt&sslkey=locked.key&sslpassword=x", "passphrase"),
        ("sslmode=hunter2", "sslmode must be one of"),
        ("ssl_min_protocol_version=9", "ssl_min_protocol_version must be"),
        ("connect_timeout=soon", "connect_timeout must be"),
        ("target_session_attrs=standby", "standby"),
        ("service=absent", "service is in neither"),
        ("password=hunter22", "password authentication failed"),
        ("keepalivez=1", '"keepalivez"'),
        ("hunter2", "has no `=`"),
        ("postgresql://127.0.0.1:hunter2/x@127.0.0.1:{port}/postgres", "%2F"),
        ("postgresql://127.0.0.1:hunter2/postgres", "a port is no number"),
    ],
)
def test_what_psql_refuses_is_refused_with_its_cause(secure, url_of, text, cause):
    assert cause in refusal(url_of(text))
    with pytest.raises((AssertionError, subprocess.CalledProcessError)):
        secure.sql(url_of(text), "SELECT 1")


def test_the_authorities_of_the_system(url_of, monkeypatch):
    assert "t TLSv1.3" in ask(url_of("sslrootcert=system"), SESSION)[0]
    assert "not valid for" in refusal(url_of("sslrootcert=system&host=127.0.0.1"))
    assert "needs sslmode=verify-full" in refusal(url_of("sslrootcert=system&sslmode=require"))
    monkeypatch.setenv("SSL_CERT_FILE", "other.crt")
    assert "not trusted" in refusal(url_of("sslrootcert=system"))


def test_no_demand_for_security_is_dropped(url_of, postgres, monkeypatch):
    for name in ("channel_binding", "gssencmode", "require_auth", "requirepeer", "sslcertmode"):
        assert f": {name} is " in refusal(url_of(f"{name}=require"))
    assert "channel_binding" in refusal(url_of("service=bound"))
    for demand in ("sslmode=require", "requiressl=1", "ssl=true"):
        assert "rejected SSL" in refusal(f"{postgres.url('postgres')}?{demand}")
    monkeypatch.setenv("PGCHANNELBINDING", "require")
    assert "channel_binding" in refusal(url_of(""))


def test_a_setting_of_the_server_may_be_a_parameter(url_of):
    assert ask(url_of("search_path=a,+b"), "SHOW search_path") == ["a, b"]


def test_a_host_that_hangs_gives_way_to_the_next(url_of):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hosts = f"host=127.0.0.1,127.0.0.1&port={silent.getsockname()[1]},{{port}}"
        assert ask(url_of(f"{hosts}&connect_timeout=1"), "SELECT 1") == [1]


def test_statements_stay_prepared_unless_there_is_a_pooler(postgres):
    count = "SELECT count(*) FROM pg_prepared_statements"
    assert ask(postgres.url("postgres"), "SELECT 1", count) == [1, 2]
    with running(PgBouncer, postgres) as pooler:
        assert ask(pooler.new_catalog(), "SELECT 1", count) == [1, 0]


def test_a_store_behind_pgbouncer(postgres, sample, tree, tmp_path):
    builds = dict(sample.variant(number) for number in range(20))
    leaf = tools.address_of(sample.full, "leaf")
    with running(PgBouncer, postgres) as pooler:
        place = Place(tmp_path / "data", pooler.new_catalog())
        place.run("index", sample.full)
        token = place.token()
        with place.serving() as server, ThreadPoolExecutor(8) as threads:
            place.run("index", tools.write_files(tree, builds))
            answers = threads.map(server.get, (f"/buildid/{each}/debuginfo" for each in builds))
            assert [answer.body for answer in answers] == list(builds.values())
            assert functions(server.symbolize(sample.build_id, [leaf]))[-1] == "leaf"
            route = f"/buildid/{sample.build_id}"
            assert server.request("DELETE", route, headers=token).status == 204
            place.run("gc")
            place.run("verify")
