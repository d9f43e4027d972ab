//! Signatures that lenient verifiers accept, judged by ours and by ed25519-dalek's `verify_strict`.

use curve25519_dalek::{
    EdwardsPoint, Scalar,
    constants::{ED25519_BASEPOINT_POINT as BASE, EIGHT_TORSION},
};
use notahuman_protocol::key::{PublicKey, Signature};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use sha2::{Digest, Sha512};

/// Signs with a chosen key, nonce and encoding of `R`.
fn forge(key: &EdwardsPoint, secret: Scalar, nonce: Scalar, r: [u8; 32], message: &str) -> [[u8; 32]; 2] {
    let hash = Sha512::digest([&r, key.compress().as_bytes(), message.as_bytes()].concat());
    [r, (nonce + Scalar::from_bytes_mod_order_wide(&hash.into()) * secret).to_bytes()]
}

/// The same scalar, not reduced.
fn plus_the_order(s: [u8; 32]) -> [u8; 32] {
    let (order_less_one, mut carry) = ((-Scalar::ONE).to_bytes(), 1);
    std::array::from_fn(|at| {
        let sum = u16::from(s[at]) + u16::from(order_less_one[at]) + carry;
        carry = sum >> 8;
        sum as u8
    })
}

#[test]
fn verification_is_as_strict_as_verify_strict() {
    let (mut rng, mut accepted, mut only_lenient) = (StdRng::seed_from_u64(1), 0, 0);
    // The identity, as 1 + p.
    let mut not_canonical = [0xff; 32];
    (not_canonical[0], not_canonical[31]) = (0xee, 0x7f);
    for round in 0..256 {
        let [secret, nonce] = [(); 2].map(|()| Scalar::from_bytes_mod_order(rng.random()));
        let (key, torsion) = (BASE * secret + EIGHT_TORSION[round % 8], EIGHT_TORSION[round / 8 % 8]);
        let (message, bytes) = (round.to_string(), key.compress().0);
        let usual = forge(&key, secret, nonce, (BASE * nonce + torsion).compress().0, &message);
        let small_order = forge(&key, secret, Scalar::ZERO, torsion.compress().0, &message);
        let odd_encoding = forge(&key, secret, Scalar::ZERO, not_canonical, &message);
        let theirs = notahuman_tests::ed25519_dalek::VerifyingKey::from_bytes(&bytes).unwrap();
        for [r, s] in [usual, [usual[0], plus_the_order(usual[1])], small_order, odd_encoding] {
            let signature = Signature::from_components(r, s);
            let is_good = theirs.verify_strict(message.as_bytes(), &signature).is_ok();
            assert_eq!(PublicKey::from_bytes(&bytes).unwrap().verifies(&message, &signature), is_good, "round {round}");
            accepted += usize::from(is_good);
            let is_lenient =
                notahuman_tests::ed25519_dalek::Verifier::verify(&theirs, message.as_bytes(), &signature).is_ok();
            only_lenient += usize::from(is_lenient && !is_good);
        }
    }
    assert!(accepted > 10 && only_lenient > 10, "{accepted} accepted, {only_lenient} only by the lenient");
}
