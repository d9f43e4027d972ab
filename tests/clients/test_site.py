from support import free_port

CHECKOUT = {"action": "checkout"}


def test_spends_by_default_and_only_what_it_expects(sdk, world):
    world.register()
    site, token = {"issuer": world.issuer, "secret": world.secret + "\n"}, world.token()
    other_site = world.post("/sites", {"name": "Other", "origins": [world.origin]})["site"]["site_key"]
    for options, expected, code in [
        ({"issuer": world.issuer, "secret": ""}, CHECKOUT, "MISUSE"),
        (site, {"action": ""}, "MISUSE"),
        (site, {"action": "refund"}, "TOKEN_CONTEXT_MISMATCH"),
        ({**site, "origin": "other.example"}, CHECKOUT, "TOKEN_CONTEXT_MISMATCH"),
        ({"issuer": world.issuer, "site_key": other_site}, CHECKOUT, "TOKEN_SITE_MISMATCH"),
    ]:
        assert sdk("verify", options, token, expected)["code"] == code
    assert sdk("verify", site, [token], CHECKOUT)["code"] == "TOKEN_INVALID"
    assert sdk("verify", site, token, {**CHECKOUT, "consume": False})["consumed"] is False
    assert sdk("verify", site, token, CHECKOUT)["agent"]["id"] == world.agent_id
    assert sdk("verify", site, token, CHECKOUT)["code"] == "TOKEN_ALREADY_USED"


def test_refuses_test_tokens_by_default(sdk, world):
    world.register()
    for credential in [{"site_key": world.site["test_site_key"]}, {"secret": world.site["test_secret"]}]:
        site = {"issuer": world.issuer, **credential}
        assert sdk("verify", site, world.token(key="test_site_key"), CHECKOUT)["code"] == "TOKEN_TEST_MODE"
        assert sdk("verify", {**site, "allow_test": True}, world.token(key="test_site_key"), CHECKOUT)["mode"] == "test"


def test_retries_a_spend_whose_answer_was_lost(sdk, world, serve):
    world.register()
    losses = [None, (502, {}, "Bad Gateway")]

    def lossy(request):
        answer = world.forward(request)
        return losses.pop(0) if losses else answer

    assert sdk("verify", {"issuer": serve(lossy), "secret": world.secret}, world.token(), CHECKOUT)["verified"]
    assert not losses


def test_fails_closed(sdk, world, serve):
    site, token = {"site_key": world.site["site_key"], "origin": world.origin}, "a" * 30
    limited = serve(lambda _: (429, {}, {"error": {"code": "RATE_LIMITED", "message": "Wait."}}))
    for issuer, answer in [
        (f"http://127.0.0.1:{free_port()}", [503, "1"]),
        (serve(lambda _: (200, {}, {"ok": True})), [503, "1"]),
        (limited, [429, "60"]),
        (world.issuer, [401, None]),
    ]:
        assert sdk("guard", {**site, "issuer": issuer}, token) == answer
    assert sdk("guard", {**site, "issuer": world.issuer, "secret": "secret_wrong"}, token)["code"] == "SECRET_INVALID"


def test_a_guard_refuses_a_test_token_by_default(sdk, world):
    world.register()
    site = {"issuer": world.issuer, "site_key": world.site["test_site_key"], "origin": world.origin}
    assert sdk("guard", site, world.token(key="test_site_key")) == [401, None]
    assert sdk("guard", {**site, "allow_test": True}, world.token(key="test_site_key")) is None


def test_a_guard_relays_a_challenge_that_follows_another_scheme(sdk, world, serve):
    offer = 'Bearer scope="checkout", NotAHuman challenge="https://verify.example/c/ch_any"'
    issuer = serve(lambda _: (401, {"www-authenticate": offer}, {}))
    options = {"issuer": issuer, "site_key": world.site["site_key"], "origin": world.origin}
    assert sdk("guard", options, None) == [401, None]
