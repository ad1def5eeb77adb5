//! Decides which invocations served the same session and user.

use foldhash::HashMap;

use crate::split::routes::Route;

/// Whom an invocation served, as keyed hashes.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Served {
    pub(super) session: Option<u64>,
    pub(super) user: Option<u64>,
}

impl Served {
    fn by(route: &Route) -> Self {
        Self {
            session: route.session,
            user: route.user,
        }
    }

    pub(super) fn is_unknown(self) -> bool {
        self == Self::default()
    }

    /// What one side does not say is no difference.
    fn differs_from(self, other: Self) -> bool {
        let differ = |left: Option<u64>, right: Option<u64>| {
            left.is_some() && right.is_some() && left != right
        };
        differ(self.session, other.session) || differ(self.user, other.user)
    }

    fn session_only(self) -> Self {
        Self { user: None, ..self }
    }

    fn user_only(self) -> Self {
        Self {
            session: None,
            ..self
        }
    }
}

/// Finds a route by whom it served, in constant time.
#[derive(Default)]
pub(super) struct Directory {
    /// The first route with this session, with this user, and with both.
    first_with: HashMap<Served, usize>,
}

impl Directory {
    pub(super) fn of(routes: &[Route]) -> Self {
        let mut directory = Self::default();
        for (index, route) in routes.iter().enumerate() {
            directory.list(Served::by(route), index);
        }
        directory
    }

    pub(super) fn find(&self, served: Served, routes: &[Route]) -> Option<usize> {
        let listed = [served, served.session_only(), served.user_only()]
            .into_iter()
            .filter_map(|key| self.first_with.get(&key).copied());
        // One agent may name only the session, and another only the user.
        let only_route = if routes.len() == 1 { Some(0) } else { None };
        listed.chain(only_route).find(|&index| {
            let other = Served::by(&routes[index]);
            !other.is_unknown() && !served.differs_from(other)
        })
    }

    /// Adds to the route whatever it does not say yet about whom it served.
    pub(super) fn add(&mut self, served: Served, routes: &mut [Route], index: usize) {
        let route = &mut routes[index];
        route.session = route.session.or(served.session);
        route.user = route.user.or(served.user);
        self.list(Served::by(route), index);
    }

    fn list(&mut self, served: Served, index: usize) {
        for key in [served, served.session_only(), served.user_only()] {
            if !key.is_unknown() {
                self.first_with.entry(key).or_insert(index);
            }
        }
    }
}
