//! Decides what the permutation test shuffles between the cohorts, and scores it by weighted ranks.
//!
//! A *block* is a group of runs that moves between the cohorts as a whole. A *stratum* is a set of
//! blocks that may swap places with each other.
//!
//! Normally each unit is a block, and all of them form one stratum. But a unit that has runs in
//! both cohorts cannot move as a whole. It becomes a stratum of its own, whose blocks are its
//! sessions. In the same way, a session with runs in both cohorts becomes a stratum of single runs.

use foldhash::HashMap;

use super::sample::{COHORT_B, Member};

/// A measure is tested only if its most extreme shuffle is at most this likely.
const MAX_EXTREME_PROBABILITY: f64 = 0.01;
/// Keeps an exponent within the range of `i32`.
const MAX_EXPONENT: usize = 1 << 20;

/// The blocks and strata of two cohorts. They are the same for every measure.
pub(super) struct ShuffleDesign {
    blocks: Vec<Block>,
    stratum_count: usize,
    /// One element for each member, which is `None` if the member is left out of the test.
    placements: Vec<Option<Placement>>,
}

struct Block {
    stratum: usize,
    cohort: usize,
}

/// The block that a member belongs to, and the member's weight in the test.
#[derive(Clone, Copy)]
struct Placement {
    block: usize,
    weight: f64,
}

/// What the members of a stratum are grouped by to form its blocks.
#[derive(Clone, Copy)]
enum Grouping {
    Unit,
    Session,
    Run,
}

impl Grouping {
    /// Returns `None` if the member is a group by itself.
    fn key(self, member: &Member) -> Option<u64> {
        match self {
            Self::Unit => member.unit,
            Self::Session => member.session,
            Self::Run => None,
        }
    }

    fn finer(self) -> Self {
        match self {
            Self::Unit => Self::Session,
            Self::Session | Self::Run => Self::Run,
        }
    }
}

impl ShuffleDesign {
    pub(super) fn new(members: &[Member]) -> Self {
        // Shuffling is valid only if both cohorts were sampled alike. So the routine runs are all
        // sampled again at the lowest rate that any of them had, and get the matching weight.
        let max_weight = members
            .iter()
            .map(|member| member.weight)
            .fold(1.0, f64::max);
        let included = (0..members.len())
            .filter(|&index| survives_resampling(&members[index], max_weight))
            .collect();

        let mut design = Self {
            blocks: Vec::new(),
            stratum_count: 0,
            placements: vec![None; members.len()],
        };
        design.add_stratum(members, included, Grouping::Unit);
        for (placement, member) in design.placements.iter_mut().zip(members) {
            if let Some(placement) = placement
                && member.sampling_draw.is_some()
            {
                placement.weight = max_weight;
            }
        }
        design
    }

    /// Makes a stratum of the members at `indexes`. The recursion ends at single runs, because a
    /// run is never in both cohorts.
    fn add_stratum(&mut self, members: &[Member], indexes: Vec<usize>, grouping: Grouping) {
        let stratum = self.stratum_count;
        self.stratum_count += 1;
        for group in group_members(members, indexes, grouping) {
            let cohort = members[group[0]].cohort;
            let is_in_both_cohorts = group.iter().any(|&index| members[index].cohort != cohort);
            if is_in_both_cohorts {
                self.add_stratum(members, group, grouping.finer());
                continue;
            }
            let block = self.blocks.len();
            self.blocks.push(Block { stratum, cohort });
            for index in group {
                self.placements[index] = Some(Placement { block, weight: 1.0 });
            }
        }
    }

    /// Scores the blocks for one measure, and returns the strata that have blocks in both cohorts.
    ///
    /// Returns `None` if the measure is not worth testing. That is so when so few blocks differ
    /// from the rest that even the most extreme shuffle of them would be no surprise.
    pub(super) fn stratify(&self, column: &[Option<f32>]) -> Option<Vec<Stratum>> {
        let block_totals = self.sum_ranks(column)?;
        let mut totals_by_stratum = vec![Vec::new(); self.stratum_count];
        for (block, total) in self.blocks.iter().zip(block_totals) {
            if total.weight > 0.0 {
                totals_by_stratum[block.stratum].push(total);
            }
        }
        let strata: Vec<Stratum> = totals_by_stratum
            .iter()
            .filter_map(|totals| Stratum::new(totals))
            .collect();

        let extreme_probability: f64 = strata
            .iter()
            .map(|stratum| stratum.extreme_probability)
            .product();
        if extreme_probability <= MAX_EXTREME_PROBABILITY {
            Some(strata)
        } else {
            None
        }
    }

    /// Ranks all values and sums the ranks by block. Returns `None` if there are no values.
    ///
    /// The rank of a value is the weight of all lower values, plus half the weight of equal ones.
    fn sum_ranks(&self, column: &[Option<f32>]) -> Option<Vec<BlockTotal>> {
        let mut entries = Vec::new();
        for (value, placement) in column.iter().zip(&self.placements) {
            if let Some(value) = *value
                && let Some(placement) = *placement
            {
                entries.push(PlacedValue { value, placement });
            }
        }
        entries.sort_unstable_by(|left, right| left.value.total_cmp(&right.value));
        let is_tie = |left: &PlacedValue, right: &PlacedValue| left.value == right.value;
        let largest_tie = entries.chunk_by(is_tie).max_by_key(|ties| ties.len())?;
        let most_common_value = largest_tie[0].value;

        let mut totals: Vec<BlockTotal> = self.blocks.iter().map(BlockTotal::empty).collect();
        let mut weight_below = 0.0;
        for ties in entries.chunk_by(is_tie) {
            let tied_weight: f64 = ties.iter().map(|entry| entry.placement.weight).sum();
            let rank = weight_below + tied_weight / 2.0;
            for PlacedValue { value, placement } in ties {
                let total = &mut totals[placement.block];
                total.weight += placement.weight;
                total.rank_sum += placement.weight * rank;
                total.has_uncommon_value |= *value != most_common_value;
            }
            weight_below += tied_weight;
        }
        Some(totals)
    }
}

/// True if sampling would have kept the run at a keep rate of `1 / max_weight`.
fn survives_resampling(member: &Member, max_weight: f64) -> bool {
    match member.sampling_draw {
        Some(draw) => member.weight == max_weight || f64::from(draw) < 1.0 / max_weight,
        None => true,
    }
}

/// Splits the member indexes into groups, in the order in which each group first appears.
fn group_members(members: &[Member], indexes: Vec<usize>, grouping: Grouping) -> Vec<Vec<usize>> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    let mut group_by_key = HashMap::default();
    for index in indexes {
        let new_group = groups.len();
        let group = match grouping.key(&members[index]) {
            Some(key) => *group_by_key.entry(key).or_insert(new_group),
            None => new_group,
        };
        if group == new_group {
            groups.push(Vec::new());
        }
        groups[group].push(index);
    }
    groups
}

#[derive(Clone, Copy)]
struct PlacedValue {
    value: f32,
    placement: Placement,
}

/// The sums over the runs of one block, for one measure.
#[derive(Clone)]
struct BlockTotal {
    is_in_b: bool,
    weight: f64,
    rank_sum: f64,
    /// True if any run in the block has a value other than the measure's most common one.
    has_uncommon_value: bool,
}

impl BlockTotal {
    fn empty(block: &Block) -> Self {
        Self {
            is_in_b: block.cohort == COHORT_B,
            weight: 0.0,
            rank_sum: 0.0,
            has_uncommon_value: false,
        }
    }
}

/// The blocks of one stratum, scored for one measure.
pub(super) struct Stratum {
    /// For each block, its rank sum minus the sum it would have at the stratum's mean rank. The
    /// scores add up to zero.
    pub(super) scores: Vec<f64>,
    /// The number of blocks that are really in cohort B.
    pub(super) blocks_in_b: usize,
    /// The sum of the scores of those blocks.
    pub(super) observed_sum: f64,
    /// Roughly the probability that a shuffle puts every block with an uncommon value into the
    /// smaller cohort.
    extreme_probability: f64,
}

impl Stratum {
    /// Returns `None` if all blocks are in the same cohort, so that shuffling changes nothing.
    fn new(blocks: &[BlockTotal]) -> Option<Self> {
        let blocks_in_b = blocks.iter().filter(|block| block.is_in_b).count();
        let blocks_in_smaller_cohort = blocks_in_b.min(blocks.len() - blocks_in_b);
        if blocks_in_smaller_cohort == 0 {
            return None;
        }

        let total_rank: f64 = blocks.iter().map(|block| block.rank_sum).sum();
        let total_weight: f64 = blocks.iter().map(|block| block.weight).sum();
        let mean_rank = total_rank / total_weight;
        let score = |block: &BlockTotal| block.rank_sum - mean_rank * block.weight;

        let uncommon_blocks = blocks
            .iter()
            .filter(|block| block.has_uncommon_value)
            .count();
        let smaller_share = blocks_in_smaller_cohort as f64 / blocks.len() as f64;
        Some(Self {
            scores: blocks.iter().map(score).collect(),
            blocks_in_b,
            observed_sum: blocks.iter().filter(|block| block.is_in_b).map(score).sum(),
            extreme_probability: smaller_share.powi(uncommon_blocks.min(MAX_EXPONENT) as i32),
        })
    }
}
