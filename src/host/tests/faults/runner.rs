//! The real hub and store, on a machine whose disk stalls or fills and whose runner gets killed.

use std::collections::VecDeque;

use rusqlite::Connection;

use super::{
    Clock, ROBOTS, Simulation,
    approvals::POLICY,
    bridge::{Bridge, Robots},
    network::Network,
    site::RunnerEnd,
    source::ModelSource,
};
use crate::{
    control::{
        ControlInput, Identity,
        admission::{RequestId, Verdict},
        enforcement::PolicyInput,
        source::{Instruction, Profile},
    },
    host::{
        hub::{Frame, Hub, HubOutput},
        jobs::Job,
        store::{Store, StoreOutput},
    },
    policy::Policy,
    protocol::{Event, new_id, rpc::Role},
    ros,
};

const TABLES: [(&str, &str); 3] =
    [("ledger.db", "rows"), ("journal.db", "events"), ("journal.db", "intents")];

pub struct ModelRunner {
    run: Option<RunnerProcess>,
    robots: Robots,
    down_until: u64,
    disk_full_until: Option<u64>,
    folder: tempfile::TempDir,
    on_site: Option<RunnerEnd>,
    site_halts: Vec<String>,
}

struct RunnerProcess {
    clock: Clock,
    hub: Hub,
    store: Store,
    source: ModelSource,
    bridge: Bridge,
    /// The robot and the mission of each step that has just been admitted.
    dispatched: Vec<(String, String)>,
    jobs: Vec<Job>,
    done: VecDeque<StoreOutput>,
    /// The disk can stall before it writes, and after, while it syncs.
    write_at: u64,
    sync_at: u64,
}

impl ModelRunner {
    pub fn new(world: &mut Simulation) -> Self {
        // Syncing a real disk would take most of the test's time.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let robots = ROBOTS.map(|id| (id, Default::default())).into();
        Self {
            run: None,
            robots,
            down_until: world.rng.u64(..500),
            disk_full_until: None,
            folder,
            on_site: None,
            site_halts: Vec::new(),
        }
    }

    pub fn is_at_rest(&self) -> bool {
        self.run.as_ref().is_some_and(|run| {
            let is_stored = run.jobs.is_empty() && run.done.is_empty();
            is_stored && run.source.is_at_rest() && run.hub.control().deadline_mono_ms().is_none()
        })
    }

    pub fn turn(&mut self, world: &mut Simulation, network: &mut Network) {
        network.misbehave(world);
        if self.run.is_some() && world.fault_occurs(25_000) {
            (self.run, self.down_until) = (None, world.time + world.rng.u64(..3_000));
            if let Some((broker, id)) =
                network.broker.as_mut().zip(self.on_site.take().and_then(|it| it.connection))
            {
                broker.disconnect(id, world);
            }
            network.lose_runner(world.rng.u8(..4) == 0);
        }
        if self.run.is_none() && world.time >= self.down_until {
            self.run = Some(RunnerProcess::start(self.folder.path(), world));
            network.is_runner_up = true;
            self.on_site = network.broker.as_ref().map(|_| RunnerEnd::new(self.site_halts.clone()));
        }
        if self.disk_full_until.take_if(|until| *until <= world.time).is_some() {
            self.alter_tables(|table| format!("DROP TRIGGER full_{table}"));
        } else if self.run.is_some() && self.disk_full_until.is_none() && world.fault_occurs(80_000)
        {
            self.disk_full_until = Some(world.time + world.rng.u64(..6_000));
            self.alter_tables(|table| {
                format!("CREATE TRIGGER full_{table} BEFORE INSERT ON {table} BEGIN SELECT RAISE(FAIL, 'disk full'); END")
            });
        }
        let ended = Vec::from_iter(self.robots.values_mut().flat_map(|robot| robot.turn(world)));
        if let Some(run) = &mut self.run {
            run.hear_robots(&mut self.robots, ended, world);
            run.hear_consoles(world, network);
            if let Some((end, broker)) = self.on_site.as_mut().zip(network.broker.as_mut()) {
                let now = run.clock.read(world.time);
                for message in end.hear(&mut run.hub, broker, world, now) {
                    end.uplink.receive(&message, &mut run.hub, now);
                    run.route(world);
                }
                if let Some(ids) = end.tell(&mut run.hub, broker, world.time, now) {
                    self.site_halts = ids;
                }
            }
            run.hear_source(world);
            run.use_disk(world);
            world.witness.check_movement(world.time);
            run.tell_consoles(world, network);
        }
    }

    fn alter_tables(&self, statement: impl Fn(&str) -> String) {
        for (file, table) in TABLES {
            let database = Connection::open(self.folder.path().join(file)).unwrap();
            database.execute_batch(&statement(table)).unwrap();
        }
    }
}

impl RunnerProcess {
    fn start(folder: &std::path::Path, world: &mut Simulation) -> Self {
        let (store, recovered, earlier) = Store::open(folder, &[folder.into()], 1 << 30).unwrap();
        let clock = Clock::random(&mut world.rng);
        let now = clock.read(world.time);
        let identity = Identity {
            name: "dock".into(),
            family: "dock".into(),
            stream: new_id("run"),
            profile: Profile { has_agent: true, has_link: true, ..Profile::running("test") },
            started_mono_ms: now.mono_ms,
        };
        world.witness.restarted(&identity.stream, &recovered.rows);
        let hub = Hub::start(identity, recovered, earlier, now);
        let (source, jobs, done) = (ModelSource::new(), Vec::new(), VecDeque::new());
        let (bridge, dispatched) = (Bridge::new(now), Vec::new());
        let mut run = Self {
            clock,
            hub,
            store,
            source,
            bridge,
            dispatched,
            jobs,
            done,
            write_at: 0,
            sync_at: 0,
        };
        let (file, policy) = ("policy.toml".into(), Policy::parse(POLICY).unwrap().into());
        run.handle(ControlInput::Policy(PolicyInput::Loaded { file, policy }), world);
        run
    }

    fn handle(&mut self, input: ControlInput, world: &mut Simulation) {
        self.hub.handle(input, self.clock.read(world.time));
        self.route(world);
    }

    fn hear_robots(&mut self, robots: &mut Robots, ended_goals: Vec<u64>, world: &mut Simulation) {
        let now = self.clock.read(world.time);
        for (robot_id, mission_id) in std::mem::take(&mut self.dispatched) {
            self.bridge.send_goal(&robot_id, &mission_id, robots, world, now);
        }
        ended_goals
            .into_iter()
            .for_each(|id| self.bridge.tell(ros::RobotLinkInput::Ended { id }, now));
        self.bridge.turn(robots, world, now);
        world.witness.robots_moved(robots);
        self.route(world);
    }

    fn route(&mut self, world: &mut Simulation) {
        self.route_outputs(world);
        for report in self.bridge.route(world) {
            self.hub.handle(ControlInput::Link(report), self.clock.read(world.time));
            self.route_outputs(world);
        }
    }

    fn route_outputs(&mut self, world: &mut Simulation) {
        for output in self.hub.take_outputs() {
            match output {
                HubOutput::Instruction(order) => {
                    world.witness.ordered(&order);
                    if let Instruction::Verdict {
                        id: RequestId::Step { mission_id },
                        verdict: Verdict::Admit(_),
                    } = &order
                    {
                        self.dispatched
                            .push((world.witness.asking(mission_id), mission_id.clone()));
                    }
                    self.source.orders.push_back(order);
                }
                HubOutput::Link(order) => self
                    .bridge
                    .tell(ros::RobotLinkInput::Instruction(order), self.clock.read(world.time)),
                HubOutput::Append(filed) => {
                    world.witness.emitted(Event::decode(filed.json.clone()), world.time);
                    self.jobs.push(Job::Append(filed));
                }
                HubOutput::Commit(commit) => {
                    world.witness.committing(&commit);
                    self.jobs.push(Job::Commit(commit));
                }
                HubOutput::Page(_) => {}
                HubOutput::History { caller, query } => {
                    self.jobs.push(Job::History { caller, query })
                }
            }
        }
    }

    fn hear_consoles(&mut self, world: &mut Simulation, network: &mut Network) {
        if world.fault_occurs(30_000) {
            self.clock.wall_skew_ms = world.rng.i64(-600_000..600_000);
        }
        network.wires.retain(|&client, wire| {
            if !std::mem::replace(&mut wire.is_accepted, true) {
                self.hub.connect(client, Role::Control.into());
            }
            while let Some(frame) = wire.up.receive(world.time).filter(|_| !wire.is_reset) {
                self.hub.receive(client, &frame, self.clock.read(world.time));
                self.route(world);
            }
            let is_over = wire.is_reset || wire.is_abandoned && wire.up.is_spent();
            if is_over {
                self.hub.disconnect(client);
            }
            !is_over
        });
    }

    fn hear_source(&mut self, world: &mut Simulation) {
        for report in self.source.turn(world) {
            world.witness.reported(&report);
            self.handle(ControlInput::Source(report), world);
        }
        let now = self.clock.read(world.time).mono_ms;
        if self.hub.control().deadline_mono_ms().is_some_and(|deadline| deadline <= now) {
            self.handle(ControlInput::Tick, world);
        }
    }

    fn use_disk(&mut self, world: &mut Simulation) {
        for resumes_at in [&mut self.write_at, &mut self.sync_at] {
            if world.fault_occurs(12_000) {
                let longest = world.rng.choice([500, 500, 3_000, 8_000]).unwrap();
                *resumes_at = world.time + world.rng.u64(..longest);
            }
        }
        // An idle store also takes turns, so that it tries a failed disk again.
        let has_work = !self.jobs.is_empty() || world.rng.u8(..25) == 0;
        if has_work && world.time >= self.write_at && self.done.is_empty() {
            let now = self.clock.read(world.time);
            self.store.process(
                std::mem::take(&mut self.jobs),
                || now,
                |done| self.done.push_back(done),
            );
        }
        // Results come from another thread, so anything may be handled between two of them.
        while world.time >= self.sync_at
            && world.rng.u8(..5) > 0
            && let Some(done) = self.done.pop_front()
        {
            match done {
                StoreOutput::Input(input) => self.handle(input, world),
                StoreOutput::History { caller, page } => self.hub.history_read(caller, page),
            }
        }
    }

    fn tell_consoles(&mut self, world: &mut Simulation, network: &mut Network) {
        for (&client, wire) in &mut network.wires {
            while wire.down.has_room()
                && let Some(frame) = self.hub.next_frame(client)
            {
                let Frame::Text(text) = frame else { panic!("no backlog here is that long") };
                wire.down.send(text, world.time);
            }
        }
    }
}
