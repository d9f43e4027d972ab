//! The product through HTTP and its programs, on real servers. One binary, so that tests can share a deployment.

mod flow;
