//! Random requests: mostly well formed, with awkward values, and sometimes mangled.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::{fmt, fs};

use fastrand::Rng;
use quorate_commands::resolve;

use crate::check::Check;
use crate::grammar::{ARROW, Draw, Pattern, SEPARATOR};
use crate::{Words, with_request, words};

/// The file whose rules all families share, and whose shapes are mixed in with theirs.
const SHARED: &str = "shared";
/// A run starts with this many of them.
const EARLY_CASES: usize = 12;

/// One request, and how to judge its reply.
#[derive(Clone)]
pub struct Step {
    pub request: Words,
    pub check: Check,
}

/// What one shape gives. Its steps stay together.
pub type Case = Vec<Step>;

pub struct Generator {
    families: BTreeMap<String, Family>,
    shared: Family,
}

#[derive(Clone, Default)]
struct Family {
    rules: HashMap<String, Pattern>,
    shapes: Vec<Pattern>,
}

impl Generator {
    /// Every family, or those named in `QUORATE_FUZZ`.
    pub fn chosen() -> Self {
        let mut generator = Self::all();
        if let Ok(names) = std::env::var("QUORATE_FUZZ") {
            generator.families.retain(|name, _| names.split(',').any(|wanted| wanted == name));
            assert_eq!(generator.families.len(), names.split(',').count(), "no shapes for {names}");
        }
        generator
    }

    pub fn all() -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("../../crates/commands/tests/commands/shapes");
        let shared = Family::read(&folder.join(format!("{SHARED}.txt")), HashMap::new());
        let paths = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
        let families = paths.filter_map(|path| {
            let name = path.file_name()?.to_str()?.strip_suffix(".txt")?;
            let family = Family::read(&path, shared.rules.clone());
            (name != SHARED && !family.shapes.is_empty()).then(|| (name.to_owned(), family))
        });
        Self { families: families.collect(), shared }
    }

    pub fn families(&self) -> impl Iterator<Item = &str> {
        self.families.keys().map(String::as_str)
    }

    /// Cases of one family, among a few that make keys of other types.
    pub fn cases(&self, family: &str, count: usize, rng: &mut Rng) -> Vec<Case> {
        let mut case = |is_early: bool| {
            let is_shared = is_early || rng.u8(..16) == 0;
            if is_shared { &self.shared } else { &self.families[family] }.case(rng)
        };
        (0..count).map(|number| case(number < EARLY_CASES)).collect()
    }

    /// Draws from a pattern that uses the shared rules.
    pub fn words(&self, pattern: &str, rng: &mut Rng) -> Words {
        Draw::words(&Pattern::parse(pattern), &self.shared.rules, rng)
    }
}

impl Family {
    fn read(path: &Path, rules: HashMap<String, Pattern>) -> Self {
        let mut family = Self { rules, shapes: Vec::new() };
        let text = fs::read_to_string(path).unwrap().replace("\n  ", " ");
        for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let rule = line.strip_prefix('$').and_then(|line| line.split_once(" = "));
            if let Some((name, pattern)) = rule.filter(|(name, _)| !name.contains(' ')) {
                family.rules.insert(name.into(), Pattern::parse(pattern));
                continue;
            }
            let weighted = line.split_once("x ").and_then(|(n, it)| Some((n.parse().ok()?, it)));
            let (weight, shape) = weighted.unwrap_or((1, line));
            family.shapes.extend(std::iter::repeat_n(Pattern::parse(shape), weight));
        }
        family
    }

    fn case(&self, rng: &mut Rng) -> Case {
        let words = Draw::words(rng.choice(&self.shapes).unwrap(), &self.rules, rng);
        let mut case = Vec::new();
        for part in words.split(|word| word == SEPARATOR).filter(|part| !part.is_empty()) {
            let mut sections = part.split(|word| word == ARROW);
            let mut step = Step::exact(sections.next().unwrap().to_vec());
            let (mut is_timed, mut is_intact) = (false, step.request.len() == 1);
            for section in sections {
                match section[0].as_slice() {
                    b"timed" => is_timed = true,
                    b"intact" => is_intact = true,
                    _ => step.check = Check::parse(section),
                }
            }
            if !is_intact && rng.u8(..12) == 0 {
                // A stray small number could become a deadline that passes during the run.
                let junk = if is_timed { b"junk".into() } else { self.word("junk", rng) };
                mangle(&mut step.request, junk, rng);
            }
            let pins = if is_timed { self.pins(&step.request, rng) } else { Vec::new() };
            case.push(step);
            case.extend(pins);
        }
        case
    }

    /// Compares the deadlines that `request` may have set, then replaces them with fixed ones, so
    /// that no later reply depends on a clock.
    fn pins(&self, request: &Words, rng: &mut Rng) -> Vec<Step> {
        let (prefix, fields) = match request[0][0].to_ascii_uppercase() {
            b'H' => ("H", [&words(&format!("FIELDS {}", request.len())), &request[..]].concat()),
            _ => ("", Vec::new()),
        };
        let deadline = self.word("deadline", rng);
        let pins = keys(request).into_iter().flat_map(|key| {
            let show = vec![format!("{prefix}PEXPIRETIME").into(), key.clone()];
            let pin = vec![format!("{prefix}PEXPIREAT").into(), key, deadline.clone(), "XX".into()];
            [(show, Check::Clock), (pin, Check::Exact)]
        });
        pins.map(|(start, check)| Step { request: [start, fields.clone()].concat(), check })
            .collect()
    }

    fn word(&self, rule: &str, rng: &mut Rng) -> Vec<u8> {
        Draw::words(&self.rules[rule], &self.rules, rng).concat()
    }
}

fn mangle(request: &mut Words, junk: Vec<u8>, rng: &mut Rng) {
    let position = rng.usize(1..request.len());
    match rng.u8(..5) {
        0 => request.truncate(position),
        1 => _ = request.remove(position),
        2 => request.insert(position, junk),
        3 => request.push(junk),
        _ => request[position] = junk,
    }
}

fn keys(words: &Words) -> Words {
    with_request(words, |request| match resolve(request) {
        Ok(command) => command.keys(request).map(Vec::from).collect(),
        Err(_) => Vec::new(),
    })
}

impl Step {
    pub fn exact(request: Words) -> Self {
        Self { request, check: Check::Exact }
    }
}

/// As `redis-cli` and the stories read it.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"'\\".contains(byte);
        let words = self.request.iter().map(|word| match word.escape_ascii() {
            plain if !word.is_empty() && word.iter().all(is_plain) => plain.to_string(),
            escaped => format!("\"{escaped}\""),
        });
        f.write_str(&words.collect::<Vec<_>>().join(" "))
    }
}
