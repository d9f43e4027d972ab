//! RFC 6238's codes, with the parameters that every authenticator app takes: SHA-1, six digits and 30 seconds.

use notahuman_protocol::Origin;
use qrcode::{QrCode, render::svg};
use serde::Serialize;
use totp_rs::{Builder, Totp};
use utoipa::ToSchema;

/// What an authenticator app is set up from, in three forms.
#[derive(Serialize, ToSchema)]
pub struct AppSetup {
    /// In base32.
    pub secret: String,
    pub uri: String,
    /// The URI as an SVG image.
    pub qr_code: String,
}

pub(super) fn new_secret() -> [u8; 20] {
    rand::random()
}

fn totp(secret: &[u8]) -> Builder {
    Builder::new().with_secret(secret).with_skew(1)
}

pub(super) fn app_setup(secret: &[u8], issuer: &Origin, email: &str) -> AppSetup {
    // A colon would end the label's first part.
    let [host, account] = [issuer.host(), email].map(|name| name.replace(':', " "));
    let totp: Totp = totp(secret).with_issuer(Some(host)).with_account_name(account).build_noncompliant();
    let uri = totp.to_url().unwrap_or_default();
    // Named colours, since a # would end the data URL that `@supabase/auth-js` makes of it.
    let draw = |code: QrCode| {
        code.render().dark_color(svg::Color("black")).light_color(svg::Color("white")).min_dimensions(200, 200).build()
    };
    AppSetup { secret: totp.secret().to_base32(), qr_code: QrCode::new(&uri).map(draw).unwrap_or_default(), uri }
}

/// The step that `code` is for, if that is the one of `now` or next to it.
pub(super) fn step_of(secret: &[u8], code: &str, now: i64) -> Option<i64> {
    totp(secret).build_noncompliant().check(code, now.unsigned_abs()).map(u64::cast_signed)
}

/// Apps show a code as `123 456`, and a recovery code is shown with hyphens.
pub(super) fn as_typed(code: &str) -> String {
    code.chars().filter(|c| !c.is_whitespace() && *c != '-').collect::<String>().to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::{as_typed, step_of};

    /// RFC 6238's secret, whose code at second 1,111,111,109 ends in 081804.
    const SECRET: &[u8] = b"12345678901234567890";
    const THEN: i64 = 1_111_111_109;

    #[test]
    fn a_code_passes_one_step_early_or_late() {
        let steps = [-60, -30, 0, 30, 60].map(|shift| step_of(SECRET, &as_typed(" 081 804\r\n"), THEN + shift));
        assert_eq!(steps, [None, Some(THEN / 30), Some(THEN / 30), Some(THEN / 30), None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn no_other_text_does(code in r"[+0]?8180[0-35-9]|\+?81804|081804.|\PC{0,8}") {
            prop_assert_eq!(step_of(SECRET, &code, THEN), None);
        }
    }
}
