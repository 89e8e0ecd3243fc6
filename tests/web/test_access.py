"""Where the server listens, and whom it answers."""

import socket

import pytest

from streamfilter.common.errors import ConfigError, Failure
from streamfilter.web.guard import TOKEN_VARIABLE, listener_of
from tests.web.site import WEATHER, serving

TOKEN = "0123456789abcdef-token"


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    for variable in (TOKEN_VARIABLE, f"{TOKEN_VARIABLE}_FILE"):
        monkeypatch.delenv(variable, raising=False)


@pytest.mark.parametrize("option", ["0.0.0.0:8700", "[::]:8700", "ward.example:80"])
def test_listening_beyond_loopback_needs_a_token(option, monkeypatch):
    with pytest.raises(ConfigError, match=TOKEN_VARIABLE):
        listener_of(option)
    monkeypatch.setenv(TOKEN_VARIABLE, "short")
    with pytest.raises(ConfigError, match="16 or more"):
        listener_of(option)
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    assert TOKEN not in repr(listener_of(option))


@pytest.mark.parametrize("option", ["8700", "localhost", "localhost:x", "http://localhost:1", ""])
def test_a_bad_address_is_explained(option):
    with pytest.raises(ConfigError, match="HOST:PORT"):
        listener_of(option)


def test_only_the_default_port_gives_way(monkeypatch, caplog):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        monkeypatch.setattr("streamfilter.web.guard.DEFAULT_PORT", port)
        with listener_of(None).open() as other:
            assert other.getsockname()[0] == "127.0.0.1"
        assert "is taken" in caplog.text
        with pytest.raises(Failure, match=f"127.0.0.1:{port}.*--http"):
            listener_of(f"127.0.0.1:{port}").open()


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "other.example"},
        {"host": "localhost.other.example"},
        {"host": "other.example", "origin": "http://other.example"},
        {"origin": "http://other.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
    ],
    ids=str,
)
def test_another_sites_page_can_neither_read_nor_reset(site, headers):
    before = site.send("weather", "guarded", {"temp": 12})
    for path in ("/api/streams", "/api/events/streams", "/metrics"):
        response = site.http.get(path, headers=headers)
        assert response.status_code == 403
        assert "access-control-allow-origin" not in response.headers
    assert site.command("weather", "guarded", {"op": "reset"}, **headers).status_code == 403
    assert site.send("weather", "guarded", {"temp": 12})["epoch"] == before["epoch"]


def test_a_form_cannot_send_a_command(site):
    site.send("weather", "formed", {"temp": 12})
    url, headers = "/api/command?model=weather&stream=formed", {"content-type": "text/plain"}
    assert site.http.post(url, content='{"op": "reset"}', headers=headers).status_code == 415


def test_pages_load_only_their_own_files(site):
    headers = site.http.get("/").headers
    assert "default-src 'none'" in headers["content-security-policy"]
    assert "unsafe" not in headers["content-security-policy"]
    assert headers["cache-control"] == "no-store"


def test_a_token_guards_the_data_but_not_the_probes(tmp_path, open_page):
    (tmp_path / "token").write_text(f"{TOKEN}\r\n", "utf-8-sig")
    env = {f"{TOKEN_VARIABLE}_FILE": str(tmp_path / "token")}
    with serving(tmp_path, {"weather": WEATHER}, env) as site:
        site.send("weather", "lab", {"temp": 12})
        for path in (
            "/api/streams",
            "/api/events/health",
            "/metrics",
            f"/api/streams?token={TOKEN}",
        ):
            assert site.http.get(path).status_code == 401
            assert site.http.get(path, headers={"authorization": "Bearer no"}).status_code == 401
        assert site.command("weather", "lab", {"op": "reset"}).status_code == 401
        assert site.http.get("/readyz").status_code == 200
        headers = {"authorization": f"Bearer {TOKEN}", "host": "ward.example"}
        assert site.http.get("/metrics", headers=headers).status_code == 200

        page = open_page(site)
        for token, outcome in (("wrong", "That token was refused"), (TOKEN, "lab")):
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            page.get_by_text(outcome).wait_for()
        assert TOKEN not in page.url + site.daemon.log
