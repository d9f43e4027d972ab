//! Seeded property tests of what we parse.

mod invariants;
mod strictness;

use notahuman_common::{
    http::{parse_form, parse_json},
    limits::Overrides,
    network::{Network, parse_cidr},
};
use notahuman_protocol::{
    Origin, Timestamp,
    id::{AgentId, ChallengeId, KeyId, SiteKey},
    key::{PublicKey, any_base64, base64url},
    policy::Policy,
    text::{Email, Intent, Website},
};
use proptest::{prelude::*, test_runner::RngSeed};

/// Text made of `pieces`, which gets much further into a parser than random characters do.
fn soup(pieces: &'static str) -> impl Strategy<Value = String> {
    let piece = prop_oneof![9 => prop::sample::select(pieces.split('|').collect::<Vec<_>>()).prop_map(String::from), 1 => "\\PC"];
    prop::collection::vec(piece, 0..9).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, failure_persistence: None, ..Default::default() })]

    #[test]
    fn origins_have_a_normal_form(text in soup("https://|http://|*.|example|.com|.|localhost|[::1]|127.1|:443|:80|/|@|?|#|É| |\\|%2e")) {
        invariants::origins(&text);
    }

    #[test]
    fn an_origin_is_the_same_however_it_is_typed(host in "[a-w]{1,8}\\.[a-w]{2,5}", before in " ?(https://|HTTPS://)?", after in "(:443)?(/|/a/b\\?c=http://d)?(\r\n)?") {
        let typed = format!("{before}{}{after}", host.to_uppercase());
        prop_assert_eq!(typed.parse::<Origin>().unwrap().to_string(), format!("https://{host}"));
    }

    #[test]
    fn a_directorys_path_has_a_normal_form(path in soup("/|//|.|..|%|%2e|%2F|%2f|%41|%34|%25|%c3|1|a|é|;|/.well-known/http-message-signatures-directory")) {
        invariants::origins(&format!("https://a.example/{path}"));
    }

    #[test]
    fn keys_never_panic(text in soup(r#"-----BEGIN PUBLIC KEY-----|-----END|MCowBQYDK2VwAyEA|11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo|=|{"kty":"OKP","crv":"Ed25519","x":"|"}|{"keys":[|]}"#)) {
        invariants::keys(&text);
    }

    #[test]
    fn any_32_bytes_are_refused_or_kept_exactly(bytes in any::<[u8; 32]>()) {
        let standard = base64url(bytes).replace('-', "+").replace('_', "/") + "=";
        prop_assert_eq!(any_base64(&standard).unwrap(), bytes);
        if let Ok(key) = PublicKey::from_text(&standard) {
            prop_assert_eq!(key.encode(), base64url(bytes));
        }
    }

    #[test]
    fn signature_headers_cannot_forge_a_base(
        components in soup(r#" "@path"| "signature-agent"| "content-digest"| "@query-param";name="a"|;key="s"|;sf|;bs"#),
        parameters in soup(r#";created=-999999999999999|;expires=999999999999999|;alg="ed25519"|;x"#),
        agent in soup(r#"s=|"https://a.example"|https://b|, |(|)|;type=cimd"#),
        query in soup("a=|%0a|&|+"),
    ) {
        let input = format!(r#"s=("@authority"{components});created=1;expires=2;keyid="k";nonce="n";tag="web-bot-auth"{parameters}"#);
        invariants::signatures(&format!("{input}\ns=:{}==:\n{agent}\nsha-256=:AAAA:\n{query}", "A".repeat(86)));
    }

    #[test]
    fn claims_survive_being_stored_and_rebuilt(name in ".*", iat in any::<i64>(), junk in soup(".|e30|=|bnVsbA")) {
        let claims = serde_json::json!({
            "iss": "i", "sub": "s", "aud": format!("site_live_{}", "a".repeat(24)), "jti": format!("ch_{}", "a".repeat(26)), "iat": iat,
            "exp": iat, "mode": "live", "method": "simulated", "origin": "o", "action": "a", "intent": name, "agent_name": name,
        });
        invariants::tokens(&claims.to_string());
        invariants::tokens(&junk);
    }

    #[test]
    fn an_assertion_has_one_audience_and_a_short_life(
        more in soup(r#","iat":700|,"iat":699.5|,"nbf":990|,"iat":-1|,"exp":1e300|,"exp":"1"|,"iat":null|,"aud":[]|,"jti":"""#),
        junk in soup(".|e30|=|bnVsbA|eyJhbGciOiJFZERTQSJ9"),
    ) {
        let client = r#""iss":"agent_a_0000","sub":"agent_a_0000","jti":"j""#;
        let claims = format!(r#"{{{client},"aud":"https://verify.example/oauth/site","exp":1000{more}}}"#);
        invariants::assertions(&format!("{}\n{claims}", r#"{"alg":"EdDSA"}"#));
        invariants::assertions(&junk);
    }

    #[test]
    fn a_client_cannot_choose_its_network(text in soup("10.0.0.2|203.0.113.1|::ffff:|[|]|:80|,| |unknown")) {
        invariants::forwarded(&text);
    }

    #[test]
    fn every_name_gives_a_valid_agent_id(name in "\\PC{0,80}") {
        let id = AgentId::random(&name, 4);
        prop_assert_eq!(format!(" {}\n", id.as_str().to_uppercase()).parse::<AgentId>().unwrap(), id);
    }

    #[test]
    fn ids_survive_being_packed(digits in "[a-z2-7]{24}", mode in "live|test") {
        let ids: (SiteKey, KeyId) = (format!("site_{mode}_{digits}").parse().unwrap(), format!("key_{}", &digits[..16]).parse().unwrap());
        prop_assert_eq!(postcard::from_bytes::<(SiteKey, KeyId)>(&postcard::to_vec(&ids).unwrap()).unwrap(), ids);
    }

    #[test]
    fn ids_and_texts_have_a_normal_form(text in soup("ch_|site_live_|aaaaaaaaaaaa|A2| |@|İ|https://a|\t|2026-01-01T00:00:00Z")) {
        invariants::normal_form::<ChallengeId>(&text);
        invariants::normal_form::<SiteKey>(&text);
        invariants::normal_form::<Intent>(&text);
        invariants::normal_form::<Email>(&text);
        invariants::normal_form::<Website>(&text);
        invariants::normal_form::<Timestamp>(&text);
    }

    #[test]
    fn bad_bodies_queries_and_limits_get_a_reason(text in soup(r#"{"default":"allow"|,"rules":[|{"effect":"deny"|}|]|\u0000|verify.site|@|=|5|,|&"#)) {
        for refusal in [parse_json::<Policy>(text.as_bytes()).err(), parse_form::<Policy>(text.as_bytes()).err()].into_iter().flatten() {
            prop_assert!(refusal.details.unwrap()[0]["path"].is_string());
        }
        prop_assert!(text.parse::<Overrides>().is_err() || text.trim_matches([',', ' ']).trim().is_empty() || text.contains("=5"));
    }
}

#[test]
fn a_raw_key_that_begins_like_an_openssh_one_is_read() {
    let raw = "ssh-AgYmYDCfjOVFWNQmsSFmX2KNFInQOOWFc7FKDOw";
    assert_eq!(PublicKey::from_text(raw).unwrap().encode(), raw);
    let line = format!("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{raw} me@host");
    assert!(PublicKey::from_text(&line).unwrap_err().message.contains("OpenSSH"));
}
