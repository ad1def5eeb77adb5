//! A store, in this process or behind a server.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::StreamExt;
use tokio::runtime::Runtime;
use untaken_assembly::fixture::Fixture;
use untaken_ingest::{Batch, Limits};
use untaken_model::{Run, RunPrefix};
use untaken_query::Patience;
use untaken_reports::{Filter, Listed};
use untaken_server::{Failure, FixtureOptions, Imported, Operation, Service};
use untaken_store::{Options, Which};

use crate::error::{Error, Result};
use crate::remote::Remote;

pub(crate) fn runtime() -> Result<Runtime> {
    tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(untaken_query::STACK_BYTES)
        .build()
        .map_err(Error::undetermined)
}

pub(crate) enum Backend {
    Local(Service, Runtime),
    Remote(Remote, Box<Options>),
}

/// A query's answer, a batch at a time.
pub(crate) struct Rows<'b> {
    pub(crate) schema: SchemaRef,
    pub(crate) batches: Box<dyn Iterator<Item = Result<RecordBatch>> + 'b>,
}

impl Backend {
    pub(crate) fn limits(&self) -> Limits {
        match self {
            Self::Local(service, _) => service.limits(),
            Self::Remote(_, options) => options.limits,
        }
    }

    pub(crate) fn runs(&self, filter: &Filter) -> Result<Vec<Listed>> {
        match self {
            Self::Local(service, runtime) => Ok(runtime.block_on(service.runs(filter))?),
            Self::Remote(server, _) => server.get("runs", filter),
        }
    }

    pub(crate) fn run(&self, prefix: RunPrefix) -> Result<Run> {
        match self {
            Self::Local(service, runtime) => Ok(runtime.block_on(service.run(prefix))?),
            Self::Remote(server, _) => server.get(&format!("runs/{prefix}"), &()),
        }
    }

    pub(crate) fn raw(&self, prefix: RunPrefix) -> Result<serde_json::Value> {
        match self {
            Self::Local(service, runtime) => Ok(runtime.block_on(service.raw(prefix))?),
            Self::Remote(server, _) => server.get(&format!("runs/{prefix}/raw"), &()),
        }
    }

    pub(crate) fn fixture(&self, prefix: RunPrefix, options: FixtureOptions) -> Result<Fixture> {
        match self {
            Self::Local(service, runtime) => {
                Ok(runtime.block_on(service.fixture(prefix, options))?)
            }
            Self::Remote(server, _) => server.get(&format!("runs/{prefix}/fixture"), &options),
        }
    }

    pub(crate) fn ask<O: Operation>(&self, operation: O) -> Result<O::Answer> {
        match self {
            Self::Local(service, runtime) => Ok(runtime.block_on(service.ask(operation))?),
            Self::Remote(server, _) => server.post(O::ROUTE, &operation),
        }
    }

    /// That of the server, if there is one.
    pub(crate) fn url(&self) -> Option<&str> {
        if let Self::Remote(server, _) = self {
            Some(&server.url)
        } else {
            None
        }
    }

    pub(crate) fn sql(&self, statement: &str) -> Result<Rows<'_>> {
        match self {
            Self::Local(service, runtime) => {
                let mut rows = runtime.block_on(service.sql(statement, Patience::ForEachBatch))?;
                let schema = rows.schema();
                let batches = std::iter::from_fn(move || runtime.block_on(rows.next()));
                let explained = batches.map(|batch| {
                    batch.map_err(|it| Failure::from(untaken_query::Error::from(it)).into())
                });
                Ok(Rows {
                    schema,
                    batches: Box::new(explained),
                })
            }
            Self::Remote(server, _) => server.sql(statement),
        }
    }

    pub(crate) fn import(&self, batch: Batch) -> Result<Imported> {
        match self {
            Self::Local(service, _) => {
                // A damaged file must not keep new runs out. The closing settle reports it.
                _ = service.settle(Which::Ripe);
                Ok(service.import(batch)?)
            }
            Self::Remote(server, options) => server.import(&batch.into_wire(), &options.rules),
        }
    }

    /// A server settles by itself.
    pub(crate) fn settle(&self) -> Result {
        if let Self::Local(service, _) = self {
            Ok(service.settle(Which::All)?)
        } else {
            Ok(())
        }
    }
}
