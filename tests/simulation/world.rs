//! One run: two hosts on one backend, the people who write to them, and the model beside them.

use std::cell::{Cell, RefCell, RefMut};
use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::{Duration, UNIX_EPOCH};

use turnkeep::session_store::FixedOffset;
use turnkeep::{Background, Config, ManualClock, Request, Sessions};

use crate::backend::Unreliable;
use crate::engine::{ErasedKeys, Unruly};
use crate::hazards::{Hazards, Weather};
use crate::model::{Address, Conversation, Session};
use crate::people::Person;
use crate::provider::any_request;
use crate::setup::{Engine, Setup};
use crate::store::Store;
use crate::summarizer::Hostile;
use crate::words::Marker;

const STEPS: usize = 25;
const MAX_POLLS: usize = 200_000;

pub(crate) type Task<'a> = Pin<Box<dyn Future<Output = ()> + 'a>>;

pub(crate) struct World {
    seed: u64,
    pub(crate) hazards: Hazards,
    pub(crate) setup: Setup,
    config: Config,
    pub(crate) clock: ManualClock,
    pub(crate) backend: Unreliable,
    pub(crate) hosts: RefCell<Vec<Host>>,
    /// Reads what is really stored: it runs no turns and meets no faults.
    pub(crate) auditor: Sessions,
    /// Each sender, and the conversation that is theirs.
    pub(crate) people: Vec<(Person, usize)>,
    pub(crate) conversations: RefCell<Vec<Conversation>>,
    pub(crate) step: Cell<usize>,
    pub(crate) is_racing: Cell<bool>,
    /// Background work is running, whose summary requests are not of the session as it is now.
    pub(crate) is_work_racing: Cell<bool>,
    pub(crate) trace: RefCell<Vec<String>>,
    pub(crate) erased_in_engine: ErasedKeys,
    /// Background work that a host has spawned and not yet run, with its conversation. It outlives a
    /// restart, as that of another replica does.
    pub(crate) spawned: RefCell<Vec<(usize, Background)>>,
    issued: Cell<usize>,
}

#[derive(Clone)]
pub(crate) struct Host {
    /// A restart gives a new one.
    pub(crate) number: usize,
    pub(crate) sessions: Sessions,
}

impl World {
    pub(crate) fn new(seed: u64) -> Self {
        let hazards = Hazards::default();
        hazards.reseed(seed);
        let setup = Setup::new(seed, &hazards);
        let written = setup.config(&hazards).map(|config| config.to_string());
        let config =
            written.as_ref().map_or_else(Config::default, |text| Config::parse(text).unwrap());
        let clock = ManualClock::new(UNIX_EPOCH + Duration::from_secs(1_790_000_000));
        let backend = Unreliable::over(Store::for_seed(seed), hazards.clone(), clock.clone());
        let auditor = Sessions::builder(backend.memory.clone()).config(config.clone());
        let (people, conversations) = seat(Person::crowd(&hazards), &setup, &hazards);
        let mut trace = vec![format!("{setup:?}")];
        trace.extend(written);
        trace.extend(people.iter().map(|(person, who)| format!("c{who}: {person:?}")));
        Self {
            auditor: auditor.zone(FixedOffset::UTC).build().unwrap(),
            conversations: RefCell::new(conversations),
            trace: RefCell::new(trace),
            hosts: RefCell::default(),
            step: Cell::new(0),
            is_racing: Cell::new(false),
            is_work_racing: Cell::new(false),
            erased_in_engine: ErasedKeys::default(),
            spawned: RefCell::default(),
            issued: Cell::new(0),
            seed,
            hazards,
            setup,
            config,
            clock,
            backend,
            people,
        }
    }

    pub(crate) fn run(&self) {
        self.hosts.replace(vec![self.start_host(), self.start_host()]);
        for step in 1..=STEPS {
            self.step.set(step);
            self.hazards.reseed(self.seed.wrapping_mul(1000).wrapping_add(step as u64));
            self.hazards.set_weather(self.any_weather());
            self.log(format!("step {step}"));
            self.interleave(self.any_step());
            self.audit_after_step();
        }
        self.hazards.set_weather(Weather::default());
        self.log("calm".into());
        if self.setup.is_default() {
            self.interleave(vec![Box::pin(self.let_months_pass())]);
            self.audit_after_step();
        }
        self.interleave(vec![Box::pin(self.go_on_with_everyone())]);
        self.audit_after_step();
        self.audit_all_that_was_said();
        self.hazards.set_weather(self.any_weather());
        self.log("erase".into());
        self.interleave(vec![Box::pin(self.erase_anyone())]);
        self.audit_after_step();
    }

    fn any_weather(&self) -> Weather {
        let sometimes = |percent| if self.hazards.chance(25) { percent } else { 0 };
        Weather {
            storage: sometimes(3),
            drops: sometimes(25),
            summarizer: sometimes(50),
            engine: sometimes(4),
            provider: sometimes(40),
        }
    }

    /// Polls the tasks in a random order until all are done.
    fn interleave(&self, mut tasks: Vec<Task<'_>>) {
        let mut context = Context::from_waker(Waker::noop());
        for _ in 0..MAX_POLLS {
            if tasks.is_empty() {
                return;
            }
            let (chosen, burst) =
                (self.hazards.within(0..tasks.len()), self.hazards.pick(&[1, 2, 30]));
            if (0..burst).any(|_| tasks[chosen].as_mut().poll(&mut context).is_ready()) {
                drop(tasks.remove(chosen));
            }
            if !self.setup.is_clock_frozen {
                self.clock.advance(Duration::from_millis(1));
            }
        }
        panic!("a step never ended");
    }

    pub(crate) fn start_host(&self) -> Host {
        let hazards = self.hazards.clone();
        let builder = Sessions::builder(self.backend.clone())
            .config(self.config.clone())
            .clock(self.clock.clone())
            .zone(FixedOffset::UTC)
            .cache_bytes(hazards.pick(&[0, 100_000, 1 << 28, 1 << 28]))
            .summarizer(Hostile { hazards: hazards.clone(), window: self.setup.summarizer_window });
        let builder =
            self.setup.fixed_estimator().into_iter().fold(builder, |all, one| all.estimator(one));
        let sessions = builder.build().unwrap();
        let owns_compaction = self.setup.engine == Engine::UnrulyOwner;
        let engine = Unruly { hazards, owns_compaction, erased: self.erased_in_engine.clone() };
        sessions
            .engines()
            .register(Unruly::ID, "test", move |_| Ok(Box::new(engine.clone())))
            .unwrap();
        Host { number: self.issue(), sessions }
    }

    pub(crate) fn any_host(&self) -> Host {
        self.hosts.borrow()[usize::from(self.hazards.chance(30))].clone()
    }

    pub(crate) fn conversation(&self, who: usize) -> RefMut<'_, Conversation> {
        RefMut::map(self.conversations.borrow_mut(), |all| &mut all[who])
    }

    pub(crate) fn session(&self, who: usize) -> RefMut<'_, Session> {
        RefMut::map(self.conversation(who), |one| {
            one.session.as_mut().expect("the session is gone")
        })
    }

    pub(crate) fn request(&self, who: usize) -> Request {
        self.conversation(who).request.clone()
    }

    /// A conversation that starts from another, under a key of its own.
    pub(crate) fn add_child(&self, parent: usize, address: Address) -> usize {
        let child = Conversation::new(address, Some(parent), self.request(parent));
        let mut all = self.conversations.borrow_mut();
        all.push(child);
        all.len() - 1
    }

    /// A new marker, which only this conversation and its forks may ever see.
    pub(crate) fn marker_for(&self, who: usize) -> Marker {
        let marker = Marker(self.issue());
        self.conversation(who).ever_told.insert(marker);
        self.conversation(who).own_words.insert(marker);
        self.session(who).known.insert(marker);
        marker
    }

    pub(crate) fn issue(&self) -> usize {
        self.issued.replace(self.issued.get() + 1)
    }

    pub(crate) fn log(&self, line: String) {
        self.trace.borrow_mut().push(line);
    }
}

/// Gives each sender a conversation, which those of one identity share.
fn seat(
    crowd: Vec<Person>,
    setup: &Setup,
    hazards: &Hazards,
) -> (Vec<(Person, usize)>, Vec<Conversation>) {
    let (mut people, mut conversations) = (Vec::<(Person, usize)>::new(), Vec::new());
    for person in crowd {
        let place_of = |person: &Person| {
            let identity = person.identity(setup.scope);
            people
                .iter()
                .find(|(other, _)| other.identity(setup.scope) == identity)
                .map(|(_, who)| *who)
        };
        let who = place_of(&person).unwrap_or_else(|| {
            let parent = person.parent().and_then(|parent| place_of(&parent));
            let address = Address::Chat(Box::new(person.inbound()));
            conversations.push(Conversation::new(address, parent, any_request(hazards)));
            conversations.len() - 1
        });
        people.push((person, who));
    }
    (people, conversations)
}
