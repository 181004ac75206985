//! Runs a scenario once for every way in which each of its file operations can go wrong.

use std::collections::HashSet;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::audit::{Claims, Loss};
use crate::child;
use crate::disk::{Disk, Image};
use crate::host::{Host, state_folder, trace_file};

const SIGKILL: i32 = 9;

/// Built with the `cc` that Rust links with. The workspace's Rust may not be unsafe, as this must.
static SHIM: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (draft, shim) =
        (folder.join(format!("shim-{}.so", std::process::id())), folder.join("shim.so"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/faults/shim.c");
    let mut compiler = Command::new("cc");
    let status = compiler.args(["-shared", "-fPIC", "-pthread", source, "-o"]).arg(&draft).status();
    assert!(status.unwrap().success(), "cc could not build {source}");
    fs::rename(draft, &shim).unwrap();
    shim
});

#[derive(Clone, Copy, Debug)]
enum Fault {
    None,
    Kill { call: usize },
    Failures { call: usize, count: usize },
}

/// `prepare` runs undisturbed, and all that it writes is safe. `act` is what the faults strike.
pub(crate) fn sweep(prepare: fn(&Host), act: fn(&Host)) {
    if let Some(place) = child::place() {
        return act(&Host::at(&place));
    }
    if !cfg!(target_env = "gnu") {
        return crate::skip("the fault sweep needs glibc's LD_PRELOAD");
    }
    // The disk is a model here, so a real one would only be slower.
    let in_memory = fs::canonicalize("/dev/shm").and_then(tempfile::tempdir_in);
    let place = in_memory.unwrap_or_else(|_| child::new_place());
    let mut sweep = Sweep::prepare(place.path(), prepare);
    let trace = sweep.run(Fault::None);
    sweep.cut_power(&trace, Fault::None, |_| true);

    let calls = trace.lines().filter(|line| line.starts_with("call\t")).count();
    assert!(calls >= 10, "the shim saw only {calls} calls");
    for call in 1..=calls {
        sweep.run(Fault::Kill { call });
        // The second failure strikes whatever tries to undo the first.
        for fault in [1, 2].map(|count| Fault::Failures { call, count }) {
            let trace = sweep.run(fault);
            let mut has_struck = false;
            sweep.cut_power(&trace, fault, |line| {
                has_struck |= line.starts_with("fault\t");
                has_struck
                    && ["finished\t", "ended\t", "cleaned\t", "erased\t"]
                        .iter()
                        .any(|note| line.starts_with(note))
            });
        }
    }
    println!("{calls} calls, {} faults, {} power cuts", 3 * calls, sweep.checked.len());
}

struct Sweep<'a> {
    place: &'a Path,
    root: PathBuf,
    image: Image,
    claims: Claims,
    checked: HashSet<(Image, Claims)>,
}

impl<'a> Sweep<'a> {
    fn prepare(place: &'a Path, prepare: fn(&Host)) -> Self {
        let root = state_folder(place);
        fs::create_dir(&root).unwrap();
        prepare(&Host::at(place));
        Self {
            place,
            image: Image::of(&root).without_leftovers(),
            claims: Claims::of(place),
            root,
            checked: HashSet::new(),
        }
    }

    /// Runs the child, checks the folder that it leaves, and gives its trace.
    fn run(&self, fault: Fault) -> String {
        self.image.restore(&self.root);
        fs::write(trace_file(self.place), "").unwrap();
        let (call, failures) = match fault {
            Fault::None => (0, 0),
            Fault::Kill { call } => (call, 0),
            Fault::Failures { call, count } => (call, count),
        };
        let mut command = child::command(self.place);
        command.env("LD_PRELOAD", &*SHIM).env("FAULT_ROOT", &self.root);
        command.env("FAULT_TRACE", trace_file(self.place)).env("FAULT_AT", call.to_string());
        let output = command.env("FAULT_FAILURES", failures.to_string()).output().unwrap();

        let trace = fs::read_to_string(trace_file(self.place)).unwrap();
        let is_as_planned = output.status.success() || output.status.signal() == Some(SIGKILL);
        assert!(
            is_as_planned,
            "{}{}",
            story(fault, &trace),
            String::from_utf8_lossy(&output.stderr)
        );

        let (mut disk, mut claims) = (Disk::new(&self.root, &self.image), self.claims.clone());
        for line in trace.lines() {
            disk.read(line);
            claims.read(line);
        }
        let (traced, real) =
            (disk.as_cached().without_leftovers(), Image::of(&self.root).without_leftovers());
        assert!(
            traced == real,
            "the shim missed a change:\n{}is not\n{}",
            traced.listing(),
            real.listing()
        );
        if let Err(loss) = claims.check(self.place, Loss::Process) {
            panic!("{}{loss}", story(fault, &trace));
        }
        trace
    }

    /// Checks all that a power cut could leave, after each line of the trace that is picked.
    fn cut_power(&mut self, trace: &str, fault: Fault, mut is_picked: impl FnMut(&str) -> bool) {
        let (mut disk, mut claims) = (Disk::new(&self.root, &self.image), self.claims.clone());
        let mut read = 0;
        for line in trace.lines() {
            disk.read(line);
            claims.read(line);
            read += line.len() + 1;
            if !is_picked(line) || line.starts_with("call\t") {
                continue;
            }
            for image in disk.after_power_cut() {
                if !self.checked.insert((image.clone(), claims.clone())) {
                    continue;
                }
                image.restore(&self.root);
                if let Err(loss) = claims.check(self.place, Loss::Power) {
                    let (story, left) = (story(fault, &trace[..read]), image.listing());
                    panic!("{story}then a power cut left\n{left}{loss}");
                }
            }
        }
    }
}

/// The calls and the host's notes, without the folders and the bytes.
fn story(fault: Fault, trace: &str) -> String {
    let step = |line: &str| {
        let [kind, first, second] = line.splitn(3, '\t').collect::<Vec<_>>()[..] else {
            return None;
        };
        let is_told = matches!(kind, "call" | "fault") || first.starts_with("agent:");
        is_told.then(|| format!("  {kind} {first} {}\n", second.rsplit('/').next().unwrap()))
    };
    format!("with {fault:?}:\n{}", trace.lines().filter_map(step).collect::<String>())
}
