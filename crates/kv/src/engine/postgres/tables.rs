//! The tables, and all the SQL that touches them. The partition leads every key.
//!
//! | Table | Holds |
//! |---|---|
//! | `lodger_format` | The version of everything stored here |
//! | `lodger_rows` | Keys and values. A [long key](super::scan) is split into `key` and `tail` |
//! | `lodger_partitions` | The [head](super::partition::Head) of each partition. None is ever removed |
//! | `lodger_history` | What each commit of the last minutes [wrote](super::history) |

use std::time::Duration;

use crate::engine::FORMAT_VERSION;

/// How long a commit stays in the history.
pub(super) const HISTORY: Duration = Duration::from_secs(300);

/// A scan leaves larger values on the server, until it knows how many of them fit in its batch.
const INLINE_VALUE: usize = 16 << 10;

/// A commit that holds locks and hears nothing from its client for this long is rolled back.
const ABANDONED: &str = "10s";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Sql {
    BeginSnapshot,
    /// Ends the snapshot, and begins a transaction whose reads see what its locks have waited for.
    BeginAgain,
    BeginLatest,
    LimitIdling,
    Commit,
    Rollback,
    Get,
    Scan {
        is_wide: bool,
        reverse: bool,
    },
    ScanTails {
        reverse: bool,
    },
    Heads,
    HeadsBetween,
    Share,
    Lock,
    Advance,
    Put,
    Delete,
    Record,
    History,
    Attempt,
    Trim,
    Vacuum,
    Sizes,
}

impl Sql {
    pub(super) const PREPARED: [Self; 18] = [
        Self::Get,
        Self::Scan { is_wide: false, reverse: false },
        Self::Scan { is_wide: false, reverse: true },
        Self::Scan { is_wide: true, reverse: false },
        Self::Scan { is_wide: true, reverse: true },
        Self::ScanTails { reverse: false },
        Self::ScanTails { reverse: true },
        Self::Heads,
        Self::HeadsBetween,
        Self::Share,
        Self::Lock,
        Self::Advance,
        Self::Put,
        Self::Delete,
        Self::Record,
        Self::History,
        Self::Attempt,
        Self::Trim,
    ];

    /// `schema` is quoted.
    pub(super) fn text(self, schema: &str) -> String {
        let table = |name| format!("{schema}.lodger_{name}");
        let order = |reverse| if reverse { "DESC" } else { "ASC" };
        let select_rows = || {
            format!(
                "SELECT key, tail, octet_length(value), \
                 CASE WHEN octet_length(value) <= {INLINE_VALUE} THEN value END FROM {}",
                table("rows")
            )
        };
        const HEAD: &str = "part, version, epoch, gaps, (date_part('epoch', now()) * 1e6)::bigint";
        match self {
            Self::BeginSnapshot => "BEGIN ISOLATION LEVEL REPEATABLE READ".into(),
            Self::BeginAgain => format!("ROLLBACK; {}", Self::BeginLatest.text(schema)),
            Self::BeginLatest => {
                format!("BEGIN ISOLATION LEVEL READ COMMITTED; {}", Self::LimitIdling.text(schema))
            }
            Self::LimitIdling => {
                format!("SET LOCAL idle_in_transaction_session_timeout = '{ABANDONED}'")
            }
            Self::Commit => "COMMIT".into(),
            Self::Rollback => "ROLLBACK".into(),
            Self::Get => {
                format!(
                    "SELECT key, value FROM {} WHERE part = $1 AND key = ANY($2)",
                    table("rows")
                )
            }
            Self::Scan { is_wide: false, reverse } => format!(
                "{} WHERE part = $1 AND key >= $2 AND key < $3 ORDER BY key {} LIMIT $4",
                select_rows(),
                order(reverse)
            ),
            Self::Scan { is_wide: true, reverse } => format!(
                "{} WHERE (part, key) >= ($1, $2) AND (part, key) < ($5, $3) \
                 ORDER BY part {order}, key {order} LIMIT $4",
                select_rows(),
                order = order(reverse)
            ),
            Self::ScanTails { reverse } => format!(
                "{} WHERE part = $1 AND key >= $2 AND key < $3 \
                 AND tail >= $5 AND ($6::bytea IS NULL OR tail < $6) ORDER BY tail {} LIMIT $4",
                select_rows(),
                order(reverse)
            ),
            Self::Heads => {
                format!("SELECT {HEAD} FROM {} WHERE part = ANY($1)", table("partitions"))
            }
            Self::HeadsBetween => format!(
                "SELECT {HEAD} FROM {} WHERE part >= $1 AND part < $2 LIMIT $3",
                table("partitions")
            ),
            Self::Share => {
                format!("SELECT {HEAD} FROM {} WHERE part = $1 FOR SHARE", table("partitions"))
            }
            Self::Lock => format!(
                "INSERT INTO {} AS head VALUES ($1, 0, 0, '') \
                 ON CONFLICT (part) DO UPDATE SET version = head.version RETURNING {HEAD}",
                table("partitions")
            ),
            Self::Advance => format!(
                "INSERT INTO {} VALUES ($1, $2, $3, $4) \
                 ON CONFLICT (part) DO UPDATE SET version = $2, epoch = $3, gaps = $4",
                table("partitions")
            ),
            Self::Put => format!(
                "INSERT INTO {} SELECT $1, * FROM unnest($2::bytea[], $3::bytea[], $4::bytea[]) \
                 ON CONFLICT (part, key) DO UPDATE SET value = excluded.value",
                table("rows")
            ),
            Self::Delete => {
                format!("DELETE FROM {} WHERE part = $1 AND key = ANY($2)", table("rows"))
            }
            Self::Record => format!(
                "INSERT INTO {} VALUES ($1, $2, $3, $4, clock_timestamp(), $5, {FORMAT_VERSION})",
                table("history")
            ),
            Self::History => format!(
                "SELECT version, previous, written FROM {} \
                 WHERE part = $1 AND version > $2 ORDER BY version LIMIT $3",
                table("history")
            ),
            Self::Attempt => format!(
                "SELECT 1 FROM {} WHERE part = $1 AND version = $2 AND attempt = $3",
                table("history")
            ),
            Self::Trim => format!(
                "DELETE FROM {} WHERE time < now() - interval '{} seconds'",
                table("history"),
                HISTORY.as_secs()
            ),
            Self::Sizes => {
                let size = |name| {
                    format!(
                        "(SELECT pg_total_relation_size(tableoid) FROM {} LIMIT 1)",
                        table(name)
                    )
                };
                ["rows", "partitions", "history"].map(size).join(" UNION ALL ")
            }
            Self::Vacuum => {
                format!(
                    "VACUUM ANALYZE {}",
                    ["rows", "partitions", "history"].map(table).join(", ")
                )
            }
        }
    }
}

/// The row of the [registry](super::partition::registry) is there from the start.
pub(super) fn create(schema: &str) -> String {
    format!(
        "CREATE TABLE {schema}.lodger_format (version text PRIMARY KEY);
         CREATE TABLE {schema}.lodger_rows (
             part bytea, key bytea, tail bytea, value bytea NOT NULL,
             PRIMARY KEY (part, key)
         );
         CREATE TABLE {schema}.lodger_partitions (
             part bytea PRIMARY KEY,
             version bigint NOT NULL, epoch bigint NOT NULL, gaps bytea NOT NULL
         );
         CREATE TABLE {schema}.lodger_history (
             part bytea, version bigint, previous bigint NOT NULL, attempt bigint NOT NULL,
             time timestamptz NOT NULL, written bytea NOT NULL, format smallint NOT NULL,
             PRIMARY KEY (part, version)
         );
         INSERT INTO {schema}.lodger_partitions VALUES ('', 0, 0, '');
         INSERT INTO {schema}.lodger_format VALUES ('{FORMAT_VERSION}');"
    )
}

pub(super) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
