//! Mail, company sign-in, second factors and erasure.
