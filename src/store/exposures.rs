//! When each caller last had a result from the tools that rules watch.

use super::{Statement, Store, StoreError, now_millis};

impl Store {
    /// Notes that the caller has a result from this origin now.
    pub async fn write_exposure(&self, caller: &str, origin: &str) -> Result<(), StoreError> {
        let noting = Statement::new(
            "INSERT INTO exposures (space, caller, origin, latest) VALUES ($1, $2, $3, $4) \
             ON CONFLICT (space, caller, origin) DO UPDATE SET latest = excluded.latest \
             WHERE exposures.latest < excluded.latest",
        );
        let noting = noting.bind(self.own_space()?).bind(caller).bind(origin);
        self.run(noting.bind(now_millis())).await.map(drop)
    }

    /// Returns the origin and the time of each result since then, the latest first.
    pub async fn read_exposures(
        &self,
        caller: &str,
        since: i64,
    ) -> Result<Vec<(String, i64)>, StoreError> {
        let reading = Statement::new(
            "SELECT origin, latest FROM exposures WHERE space = $1 AND caller = $2 AND latest > $3 \
             ORDER BY latest DESC",
        );
        let reading = reading.bind(self.own_space()?).bind(caller).bind(since);
        let rows = self.run(reading).await?;
        rows.iter()
            .map(|row| Ok((row.text(0)?, row.number(1)?)))
            .collect()
    }

    pub async fn prune_exposures(&self, before: i64) -> Result<(), StoreError> {
        let pruning = Statement::new("DELETE FROM exposures WHERE latest < $1");
        self.run(pruning.bind(before)).await.map(drop)
    }
}
