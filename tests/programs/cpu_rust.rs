// Hash maps, sorting, formatting and deep recursion with large frames, in two threads.
use std::collections::{BTreeMap, HashMap};
use std::hint::black_box;

#[inline(never)]
fn count_words(round: u64) -> usize {
    let mut counts: HashMap<String, u64> = HashMap::new();
    for i in 0..20_000u64 {
        *counts.entry(format!("word{}", i.wrapping_mul(round + 7) % 5000)).or_default() += 1;
    }
    let sorted: BTreeMap<_, _> = counts.into_iter().collect();
    let mut words: Vec<_> = sorted.keys().rev().cloned().collect();
    words.sort_by_key(|word| word.len());
    words.len()
}

#[inline(never)]
fn descend(depth: u32, round: u64) -> usize {
    let room = black_box([0u8; 256]);
    let below = if depth == 0 { count_words(round) } else { descend(depth - 1, round) };
    below + black_box(&room)[0] as usize
}

fn work(rounds: u64) -> usize {
    (0..rounds).map(|round| descend((round % 3 * 40) as u32, round)).sum()
}

fn main() {
    let rounds = std::env::args().nth(1).unwrap().parse().unwrap();
    let other = std::thread::spawn(move || work(rounds));
    println!("{}", work(rounds) + other.join().unwrap());
}
