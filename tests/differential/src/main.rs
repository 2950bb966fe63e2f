//! Holds a running cluster of one slot group to a Redis. `scripts/differential` drives it.
//!
//! Its arguments are the first seed and the nodes' addresses. It reads one order from each line, and
//! answers with the number of requests sent so far. A difference is printed, and ends it.
//!
//! - `run N` sends random requests until N have been sent, and leaves keys of every family behind.
//! - `compare` compares all the data.

use std::net::TcpStream;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use quorate_differential::redis::Redis;
use quorate_differential::{
    Case, Connection, Frame, Generator, Server, Step, Words, compare_data, compare_replies, shrink,
    start_afresh,
};

const CASES_PER_RUN: usize = 1000;
const CASES_PER_PIPELINE: usize = 250;
const PATIENCE: Duration = Duration::from_secs(60);
/// How many runs in a row may be cut short by a change of leader.
const MAX_ATTEMPTS: usize = 5;

/// What one seed gives for one family, as in the test that runs in process.
struct Run {
    family: String,
    seed: u64,
    cases: Vec<Case>,
}

/// A connection to the leader.
struct Cluster {
    addresses: Vec<String>,
    connection: Connection<TcpStream>,
    has_lost_leader: bool,
}

struct Pair {
    cluster: Cluster,
    redis: Redis,
    sent: usize,
}

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1);
    let first_seed: u64 = arguments.next().and_then(|it| it.parse().ok()).expect("a seed");
    let mut pair =
        Pair { cluster: Cluster::find(arguments.collect()), redis: Redis::start(), sent: 0 };

    let (sender, laps) = mpsc::sync_channel(1);
    std::thread::spawn(move || {
        let generator = Generator::chosen();
        (first_seed..).try_for_each(|seed| {
            let run = |family: &str| {
                let cases = generator.cases(family, CASES_PER_RUN, &mut Rng::with_seed(seed));
                Run { family: family.into(), seed, cases }
            };
            sender.send(generator.families().map(run).collect::<Vec<_>>())
        })
    });

    for line in std::io::stdin().lines().map(Result::unwrap) {
        pair.cluster = Cluster::find(pair.cluster.addresses);
        let outcome = match line.strip_prefix("run ") {
            Some(total) => pair.run_until(total.parse().expect("a number"), &mut laps.iter()),
            None => pair.compare(),
        };
        if let Err(difference) = outcome {
            eprintln!("{difference}");
            return ExitCode::FAILURE;
        }
        println!("{}", pair.sent);
    }
    ExitCode::SUCCESS
}

impl Pair {
    fn run_until(
        &mut self,
        total: usize,
        laps: &mut impl Iterator<Item = Vec<Run>>,
    ) -> Result<(), String> {
        loop {
            let lap = laps.next().expect("the shapes are well formed");
            for run in &lap {
                self.with_one_leader(|pair| pair.run_alone(run))?;
                self.sent += run.cases.iter().map(Vec::len).sum::<usize>();
            }
            if self.sent >= total {
                return self.with_one_leader(|pair| pair.leave_keys(&lap));
            }
        }
    }

    /// Begins `work` again if an election interrupts it.
    fn with_one_leader(
        &mut self,
        work: impl Fn(&mut Self) -> Result<(), String>,
    ) -> Result<(), String> {
        for _ in 0..MAX_ATTEMPTS {
            let outcome = work(self);
            if !self.cluster.has_lost_leader {
                return outcome;
            }
            eprintln!("the leader changed, so a run starts again");
            self.cluster = Cluster::find(self.cluster.addresses.clone());
        }
        Err("the cluster keeps losing its leader".into())
    }

    fn run_alone(&mut self, Run { family, seed, cases }: &Run) -> Result<(), String> {
        let protocol = 2 + seed % 2;
        let run = |pair: &mut Self, cases: &[Case]| {
            start_afresh(&mut pair.cluster, &mut pair.redis, protocol)?;
            pair.send(cases)
        };
        let difference = match run(self, cases) {
            Err(difference) if !self.cluster.has_lost_leader => difference,
            outcome => return outcome,
        };
        let story = shrink(cases.clone(), difference, |cases| run(self, cases));
        Err(format!("QUORATE_FUZZ={family} --seed {seed}\nHELLO {protocol}\n{story}"))
    }

    fn send(&mut self, cases: &[Case]) -> Result<(), String> {
        cases.chunks(CASES_PER_PIPELINE).try_for_each(|cases| {
            compare_replies(&mut self.cluster, &mut self.redis, &cases.concat())?;
            compare_data(&mut self.cluster, &mut self.redis)
        })
    }

    /// Repeats the start of each run, and moves its keys out of the way of the next.
    fn leave_keys(&mut self, lap: &[Run]) -> Result<(), String> {
        start_afresh(&mut self.cluster, &mut self.redis, 2 + lap[0].seed % 2)?;
        for Run { family, cases, .. } in lap {
            let flushes = |step: &Step| step.request[0].to_ascii_uppercase().starts_with(b"FLUSH");
            let cases = cases.iter().filter(|case| !case.iter().any(flushes));
            self.send(&cases.take(CASES_PER_PIPELINE).cloned().collect::<Vec<_>>())?;

            let keys = self.redis.run("KEYS {t}[^:]*");
            let renames = keys.strings().into_iter().map(|key| {
                let kept = [format!("{{t}}:{family}:").as_bytes(), key].concat();
                Step::exact(vec![b"RENAME".into(), key.into(), kept])
            });
            compare_replies(&mut self.cluster, &mut self.redis, &renames.collect::<Vec<_>>())?;
        }
        Ok(())
    }

    fn compare(&mut self) -> Result<(), String> {
        self.redis.reconnect();
        assert!(self.redis.run("DBSIZE").integer() > 0, "there is no data to compare");
        self.with_one_leader(|pair| compare_data(&mut pair.cluster, &mut pair.redis))
    }
}

impl Cluster {
    /// Asks the nodes in turn, and follows `MOVED`.
    fn find(addresses: Vec<String>) -> Self {
        let (start, mut hint) = (Instant::now(), None::<String>);
        for address in addresses.iter().cycle().take_while(|_| start.elapsed() < PATIENCE) {
            if let Ok(socket) = TcpStream::connect(hint.take().as_ref().unwrap_or(address)) {
                socket.set_nodelay(true).unwrap();
                socket.set_read_timeout(Some(PATIENCE)).unwrap();
                let mut connection = Connection::new(socket.try_clone().unwrap(), socket);
                let Frame::Line('-', error) = connection.run("EXISTS key") else {
                    return Self {
                        addresses: addresses.clone(),
                        connection,
                        has_lost_leader: false,
                    };
                };
                hint =
                    error.strip_prefix("MOVED ").and_then(|it| Some(it.split_once(' ')?.1.into()));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        panic!("the cluster has no leader");
    }
}

impl Server for Cluster {
    fn call(&mut self, request: &[Vec<u8>]) -> Frame {
        self.pipeline(&[request.to_vec()]).remove(0)
    }

    fn pipeline(&mut self, requests: &[Words]) -> Vec<Frame> {
        let replies = self.connection.pipeline(requests);
        let codes = ["MOVED ", "TRYAGAIN ", "CLUSTERDOWN ", "UNCERTAIN "];
        self.has_lost_leader |= replies.iter().any(|reply| {
            matches!(reply, Frame::Line('-', error) if codes.iter().any(|it| error.starts_with(it)))
        });
        replies
    }
}
