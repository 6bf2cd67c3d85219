//! What follows a run: its permit goes back, the brakes learn how it went, and the next run starts.

use tidegate_core::{Brake, Permit, Settlement, Sign};

use super::view::View;
use super::{ROUNDS, Scheduler};
use crate::model::{Summary, Tag};
use crate::ports::CallError;
use crate::store::PoolState;
use crate::telemetry;

/// What a worker has, however far it gets in passing a permit on.
struct Hand {
    /// Those that may be taken, and that no event will use. They are given back in this order, so
    /// that an exchange which lands late finds nothing to replace.
    unused: Vec<Permit>,
    has_exchanged: bool,
}

impl Scheduler<'_> {
    /// It is safe to repeat. Only the call that finds the permit still taken tells the brakes.
    pub async fn settle(
        self,
        event: &Summary,
        Settlement { permit, sign }: Settlement,
    ) -> Result<(), CallError> {
        let mut hand = Hand { unused: vec![permit], has_exchanged: false };
        // Trouble must reach the brakes before anything more is started.
        if !matches!(sign, Some(Sign::Trouble { .. }))
            && let Err(cause) = self.pass_on(&mut hand).await
        {
            telemetry::step_failed("pass a permit on", &cause);
        }
        let mut was_taken = hand.has_exchanged;
        for unused in hand.unused {
            was_taken |= self.schedule().give_back(unused).await?;
        }
        let rest = async {
            let state = match sign.filter(|_| was_taken) {
                Some(sign) => Some(self.tell_brakes(event, sign).await?),
                None => None,
            };
            self.hand_out_from(state).await
        };
        self.or_leave_to_another(rest.await).await
    }

    /// In a full pool the permit goes straight to the next event, in one write. If it were seen to be
    /// free, every worker that looked in that moment would race for it.
    async fn pass_on(self, hand: &mut Hand) -> Result<(), CallError> {
        for losses in 0..ROUNDS {
            let held = hand.unused[0];
            let Some(pick) = View::successor(self, held, losses).await? else { break };
            let Some(mut event) = self.event_of(&pick).await? else { continue };
            let permit = pick.application.permit;
            hand.unused = vec![held, permit];
            if !self.schedule().exchange(held, permit).await? {
                break;
            }
            *hand = Hand { unused: vec![permit], has_exchanged: true };
            if self.fits(&pick.application).await? {
                hand.unused.clear();
                if self.start(&mut event, &pick).await? {
                    break;
                }
                hand.unused = vec![permit];
            }
        }
        Ok(())
    }

    async fn tell_brakes(self, event: &Summary, sign: Sign) -> Result<PoolState, CallError> {
        let (schedule, tenant, now) = (self.schedule(), &event.tenant, self.stepper.now());
        let (mut state, mut standing) =
            futures::try_join!(schedule.pool(), schedule.standing(tenant))?;
        let target = tenant.adapter().number();
        let (for_tenant, at_target) = (state.running_for(standing.tag), state.running_at(target));
        let tenants = (&mut standing.brake, Tag::of(event.id.as_str()), for_tenant, Some(tenant));
        let targets = (&mut state.brakes[usize::from(target)], standing.tag, at_target, None);
        for (brake, who, still_running, whose) in [tenants, targets] {
            let was_outage = brake.is_outage();
            schedule
                .change_brake(brake, |it: &mut Brake| it.note(sign, who, still_running, now))
                .await?;
            if brake.is_outage() != was_outage {
                telemetry::hold_changed(self.pool, tenant.adapter(), whose, brake.is_outage());
            }
        }
        Ok(state)
    }
}
