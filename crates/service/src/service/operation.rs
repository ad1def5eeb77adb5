//! The trait that declares an operation.

use serde::Serialize;
use serde::de::DeserializeOwned;
use untaken_store::{OpenMode, Scope};

use super::Service;
use crate::Failure;

/// Something that a user can ask of a store. The type that implements this is the request.
pub trait Operation: Send + 'static {
    /// Unique among the operations. A client finds the API's route by it, and the ledger records
    /// it when a token reads names.
    const NAME: &str;

    /// What the caller must be allowed to do.
    const SCOPE: Scope;

    /// How a command must open the store to run this itself.
    const OPEN_MODE: OpenMode;

    type Response: Send + 'static;

    /// Does the work. Call [`Service::execute`] instead, which checks the scope first.
    ///
    /// Calls to the store block, so they belong inside [`Service::blocking`]. If the future is
    /// dropped, a query stops, and blocking work that has begun runs to its end.
    fn run(self, service: &Service)
    -> impl Future<Output = Result<Self::Response, Failure>> + Send;
}

/// An operation that a client can send to a server, and whose response it can read back.
pub trait JsonOperation: Operation<Response: DeserializeOwned> + Serialize {}

impl<O: Operation<Response: DeserializeOwned> + Serialize> JsonOperation for O {}
