//! Makes DataFusion contexts, all of which share one memory limit.

use std::sync::{Arc, LazyLock};

use datafusion::catalog::{
    CatalogProvider, MemoryCatalogProvider, MemoryCatalogProviderList, SchemaProvider,
};
use datafusion::error::Result;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::{SessionConfig, SessionContext};

use super::memory;
use crate::functions;

const CATALOG_NAME: &str = "untaken";
const SCHEMA_NAME: &str = "public";

/// Built once, because registering the built-in functions takes longer than most queries do.
static BASE_STATE: LazyLock<SessionState> = LazyLock::new(build_base_state);

/// A context that has these tables and no others.
pub(crate) fn new_context(tables: Arc<dyn SchemaProvider>) -> Result<SessionContext> {
    let context = SessionContext::new_with_state(BASE_STATE.clone());
    // A clone shares the base state's list of catalogs, through which it would see other tenants.
    context.register_catalog_list(Arc::new(MemoryCatalogProviderList::new()));

    let catalog = MemoryCatalogProvider::new();
    catalog.register_schema(SCHEMA_NAME, tables)?;
    context.register_catalog(CATALOG_NAME, Arc::new(catalog));
    Ok(context)
}

fn build_base_state() -> SessionState {
    let no_disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_pool(memory::POOL.clone())
        .with_disk_manager_builder(no_disk)
        .build_arc()
        .unwrap_or_default();
    let config = SessionConfig::new()
        .with_information_schema(true)
        .with_default_catalog_and_schema(CATALOG_NAME, SCHEMA_NAME)
        .with_create_default_catalog_and_schema(false);

    let mut builder = SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(runtime)
        .with_default_features();
    functions::customise(&mut builder);
    let mut state = builder.build();
    // Only a registry that is read-only refuses a function, and this one is not.
    _ = functions::json::register(&mut state);
    state
}
