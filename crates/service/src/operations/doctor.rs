//! Finding what the stored runs could not tell in an incident.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_model::Mentions;
use untaken_reports::doctor::{Doctor, DoctorReport};
use untaken_retention::{PendingChanges, RecordCounts};
use untaken_store::{OpenMode, Projection, ScanOptions, Scope};

use super::selection::{ExpressionNeeds, RunMatcher, RunSelection};
use crate::{Failure, Operation, Service, now};

// A doc comment here would give it a schema of its own, in place of the selection's.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct DoctorRequest(pub RunSelection);

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Checkup")]
pub struct Diagnosis {
    #[serde(flatten)]
    pub report: DoctorReport,
    /// Spans and log records, whichever runs were read.
    pub records: RecordCounts,
    /// Why the sampling policy should be looked at again.
    pub sampling_review: Vec<String>,
    #[serde(rename = "waiting")]
    pub pending_changes: PendingChanges,
}

impl Operation for DoctorRequest {
    const NAME: &str = "doctor";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = Diagnosis;

    async fn run(self, service: &Service) -> Result<Diagnosis, Failure> {
        service.scanning(|service| self.diagnose(service)).await
    }
}

impl DoctorRequest {
    fn diagnose(self, service: &Service) -> Result<Diagnosis, Failure> {
        let Self(selection) = self;
        let store = &service.store;
        let tenant = &service.tenant;
        let needs = ExpressionNeeds::default();
        let mut matcher = RunMatcher::new(service, Self::NAME, selection, needs)?;

        let options = ScanOptions {
            filter: matcher.overview_filter(),
            projection: Projection::everything().without_table::<Mentions>(),
            ..service.scan_options()
        };
        let mut doctor = Doctor::default();
        matcher.snapshot()?.scan(&options, |mut run, arrived_at| {
            matcher.prepare(&mut run);
            if matcher.is_selected(&run, arrived_at) {
                doctor.add(&run);
            }
            matcher.flow()
        })?;

        let config = store.settings.retention();
        let sampling_review =
            store
                .retention
                .sampling_review_reasons(tenant, &config.sampling, now())?;
        let diagnosis = Diagnosis {
            report: doctor.finish(),
            records: store.engine.record_counts(tenant)?,
            sampling_review,
            pending_changes: store.settings.pending_changes(now())?,
        };
        matcher.finish()?;
        Ok(diagnosis)
    }
}
