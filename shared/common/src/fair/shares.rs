//! A quantity, such as bytes or places in a queue, of which each tenant may hold a part of what the others have left.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use super::Tenant;

pub struct Shares {
    capacity: usize,
    percent: usize,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    total: usize,
    by_tenant: HashMap<Tenant, usize>,
}

/// Given back when it is dropped.
pub struct Share {
    of: Arc<Shares>,
    tenant: Tenant,
    amount: usize,
}

impl Shares {
    /// A tenant may hold `percent` of what the others do not.
    pub fn new(capacity: usize, percent: usize) -> Arc<Self> {
        Arc::new(Self { capacity, percent, held: Mutex::default() })
    }

    pub fn take(self: &Arc<Self>, tenant: Tenant, amount: usize) -> Option<Share> {
        let is_granted = self.grant(&mut self.held.lock(), &tenant, amount);
        is_granted.then(|| Share { of: self.clone(), tenant, amount })
    }

    pub fn is_half_full(&self) -> bool {
        self.held.lock().total > self.capacity / 2
    }

    fn grant(&self, held: &mut Held, tenant: &Tenant, amount: usize) -> bool {
        let own = held.by_tenant.get(tenant).copied().unwrap_or(0);
        let fits = own + amount <= (self.capacity - (held.total - own)) * self.percent / 100;
        if fits {
            held.add(tenant, amount);
        }
        fits
    }
}

impl Held {
    fn add(&mut self, tenant: &Tenant, amount: usize) {
        self.total += amount;
        *self.by_tenant.entry(tenant.clone()).or_default() += amount;
    }

    fn subtract(&mut self, tenant: &Tenant, amount: usize) {
        self.total -= amount;
        match self.by_tenant.get_mut(tenant) {
            Some(own) if *own > amount => *own -= amount,
            _ => drop(self.by_tenant.remove(tenant)),
        }
    }
}

impl Share {
    pub fn amount(&self) -> usize {
        self.amount
    }

    /// Makes this `amount` of `tenant`'s. If that does not fit, it stays as it was.
    pub fn change(&mut self, tenant: &Tenant, amount: usize) -> bool {
        if (tenant, amount) == (&self.tenant, self.amount) {
            return true;
        }
        let mut held = self.of.held.lock();
        held.subtract(&self.tenant, self.amount);
        let is_granted = self.of.grant(&mut held, tenant, amount);
        if is_granted {
            (self.tenant, self.amount) = (tenant.clone(), amount);
        } else {
            held.add(&self.tenant, self.amount);
        }
        is_granted
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.of.held.lock().subtract(&self.tenant, self.amount);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fair::tenant;

    #[test]
    fn greedy_tenants_leave_room_for_the_next() {
        let shares = Shares::new(1600, 75);
        let grab = |number| std::iter::from_fn(|| shares.take(tenant(number), 1)).collect::<Vec<_>>();
        let held = [grab(1), grab(2), grab(3)];
        assert_eq!(held.each_ref().map(Vec::len), [1200, 300, 75]);
        drop(held);
        assert!(shares.held.lock().by_tenant.is_empty());
        assert_eq!(grab(3).len(), 1200);
    }

    #[test]
    fn a_refused_change_changes_nothing() {
        let shares = Shares::new(100, 50);
        let (_first, mut second) = (shares.take(tenant(1), 40).unwrap(), shares.take(tenant(2), 20).unwrap());
        assert!(!second.change(&tenant(1), 20) && !second.change(&tenant(2), 31));
        assert_eq!((second.amount(), shares.held.lock().total), (20, 60));
        assert!(second.change(&tenant(3), 30));
        assert!(!shares.held.lock().by_tenant.contains_key(&tenant(2)));
    }
}
