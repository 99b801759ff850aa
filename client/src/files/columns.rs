//! Which columns hold the id, the vector and the payload. The rules are the same in every format.

use std::collections::{BTreeMap, HashSet};

use super::error::excerpt;
use super::{Fault, FileOptions, RowFault};

const ID_NAME: &str = "id";
const VECTOR_NAMES: [&str; 5] = ["vector", "vectors", "embedding", "embeddings", "emb"];

/// What pandas calls an index with no name: in a CSV file, in one that was read back and saved
/// again, and in a Parquet file.
const INDEX_NAMES: [&str; 3] = ["", "Unnamed: 0", "__index_level_0__"];

const NAMES_LISTED: usize = 8;

pub(super) struct Column {
    pub(super) name: String,
    pub(super) kind: Kind,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Kind {
    Number,
    NumberList,
    Other,
}

/// What a format's names and order of columns are worth.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Naming {
    Header,
    /// The names are made up.
    Positions,
    /// The keys of an object, whose order means nothing.
    Keys,
}

#[derive(Clone)]
pub(super) enum VectorPlace {
    List(usize),
    /// A column for each component, in the components' order.
    Spread(Vec<usize>),
}

pub(super) struct Roles {
    pub(super) id: Option<usize>,
    pub(super) vector: VectorPlace,
    /// Each column with its key in the payload.
    pub(super) payload: Vec<(usize, String)>,
    /// Says where the vector is, if that took a guess.
    pub(super) note: Option<String>,
    /// Whether the vector's columns have no more in common than being adjacent numbers.
    pub(super) is_run: bool,
}

/// What marked the vector's columns.
#[derive(Clone, Copy, Eq, PartialEq)]
enum Sign {
    Name,
    Form,
    Run,
}

/// Whether a cell is a name that gives a column its role, and so marks a header.
pub(super) fn is_known_name(name: &str, options: &FileOptions) -> bool {
    let given = [&options.id_column, &options.vector_column].into_iter();
    let given = given.flatten().flat_map(|names| names.split(".."));
    let given = given.filter(|name| name.parse::<usize>().is_err());
    let mut known = given.chain(VECTOR_NAMES).chain([ID_NAME]);
    known.any(|known| name.eq_ignore_ascii_case(known))
}

impl Roles {
    pub(super) fn choose(
        columns: &[Column],
        naming: Naming,
        options: &FileOptions,
    ) -> Result<Self, Fault> {
        let mut free = Free {
            columns,
            is_free: vec![true; columns.len()],
        };
        for name in &options.ignore_columns {
            // An object may lack a key that later ones have.
            match free.find("--ignore-column", name) {
                Err(_) if naming == Naming::Keys => {}
                found => free.is_free[found?] = false,
            }
        }
        let named_id = match &options.id_column {
            Some(name) => Some(free.find("--id-column", name)?),
            None => free.named(&[ID_NAME]).next(),
        };
        let index = free.named(&INDEX_NAMES).next();
        let index = index.filter(|&at| at == 0 || !columns[at].name.is_empty());
        // An index of numbers only counts rows. Any other is data.
        let index = index.filter(|&at| columns[at].kind == Kind::Number);
        free.take(named_id.into_iter().chain(index));

        let (vector, sign) = match &options.vector_column {
            Some(given) => (free.given_vector(given)?, Sign::Name),
            None => free.guess_vector(naming)?,
        };
        free.take(vector.columns().iter().copied());
        let note = (sign != Sign::Name)
            .then(|| format!("the vectors are read from {}", free.spell(&vector)));

        let id = named_id
            .or(index)
            .filter(|id| !vector.columns().contains(id));
        let kept_id = id.filter(|_| options.no_ids);
        let payload = free.iter().chain(kept_id).map(|at| (at, free.key(at)));
        let payload: Vec<_> = payload.filter(|_| !options.vectors_only).collect();
        let mut keys = HashSet::new();
        if let Some((_, key)) = payload.iter().find(|(_, key)| !keys.insert(key)) {
            return Err(Fault::RepeatedColumn(excerpt(key)));
        }
        Ok(Self {
            id: id.filter(|_| !options.no_ids && !options.vectors_only),
            vector,
            payload,
            note,
            is_run: sign == Sign::Run,
        })
    }
}

impl VectorPlace {
    pub(super) fn columns(&self) -> &[usize] {
        match self {
            Self::List(column) => std::slice::from_ref(column),
            Self::Spread(columns) => columns,
        }
    }
}

/// The columns that have no role yet.
struct Free<'a> {
    columns: &'a [Column],
    is_free: Vec<bool>,
}

impl Free<'_> {
    fn given_vector(&self, given: &str) -> Result<VectorPlace, Fault> {
        let find = |name| self.find("--vector-column", name);
        let (first, last) = match (find(given), given.split_once("..")) {
            (Err(_), Some((first, last))) => (find(first)?, find(last)?),
            (found, _) => return found.map(|at| self.single(at)),
        };
        // A numbered run goes by its numbers, wherever its columns are.
        let families = self.families().into_iter();
        let run = families.chain([self.iter().collect()]).find_map(|family| {
            let place = |end| family.iter().position(|&at| at == end);
            let (first, last) = place(first).zip(place(last))?;
            Some(family[first.min(last)..=first.max(last)].to_vec())
        });
        let run = run.unwrap_or_else(|| (first.min(last)..=first.max(last)).collect());
        Ok(VectorPlace::Spread(run))
    }

    /// Goes by the surest sign that is there.
    fn guess_vector(&self, naming: Naming) -> Result<(VectorPlace, Sign), Fault> {
        let named = self.named(&VECTOR_NAMES).map(|at| self.single(at));
        if let Some(vector) = self.only(named)? {
            let mut families = self.families().into_iter();
            return Ok(
                match families.find(|family| family[..1] == *vector.columns()) {
                    Some(family) => (VectorPlace::Spread(family), Sign::Form),
                    None => (vector, Sign::Name),
                },
            );
        }
        let lists = self.of_kind(Kind::NumberList).map(VectorPlace::List);
        let families = self.families().into_iter().filter(|family| {
            let mut kinds = family.iter().map(|&at| self.columns[at].kind);
            naming != Naming::Positions && kinds.any(|kind| kind == Kind::Number)
        });
        let mut vector = self.only(lists.chain(families.map(VectorPlace::Spread)))?;
        let sign = if vector.is_some() {
            Sign::Form
        } else {
            Sign::Run
        };
        if vector.is_none() && naming != Naming::Keys {
            let numbers: Vec<_> = self.of_kind(Kind::Number).collect();
            let runs = numbers.chunk_by(|before, after| before + 1 == *after);
            let runs = runs.filter(|run| run.len() > 1 || self.iter().count() == 1);
            vector = self.only(runs.map(|run| VectorPlace::Spread(run.to_vec())))?;
        }
        let vector = vector.ok_or_else(|| Fault::NoVector(self.list()))?;
        Ok((vector, sign))
    }

    fn single(&self, at: usize) -> VectorPlace {
        match self.columns[at].kind {
            Kind::Number => VectorPlace::Spread(vec![at]),
            _ => VectorPlace::List(at),
        }
    }

    fn only(
        &self,
        mut candidates: impl Iterator<Item = VectorPlace>,
    ) -> Result<Option<VectorPlace>, Fault> {
        match (candidates.next(), candidates.next()) {
            (Some(one), Some(other)) => {
                Err(Fault::TwoVectors(self.spell(&one), self.spell(&other)))
            }
            (only, _) => Ok(only),
        }
    }

    /// Sets of columns whose names differ only in a number, such as x0, x1 and x2, in its order.
    fn families(&self) -> Vec<Vec<usize>> {
        let mut families = BTreeMap::<_, Vec<_>>::new();
        for at in self.iter() {
            let name = self.columns[at].name.to_ascii_lowercase();
            let numbered = name.trim_end_matches(|c: char| !c.is_ascii_digit());
            let stem = numbered.trim_end_matches(|c: char| c.is_ascii_digit());
            if let Ok(number) = numbered[stem.len()..].parse::<u64>() {
                let pattern = (stem.to_owned(), name[numbered.len()..].to_owned());
                families.entry(pattern).or_default().push((number, at));
            }
        }
        // Pandas numbers the repeats of a name, and leaves the first bare: v, v.1, v.2.
        let numbers = self.of_kind(Kind::Number);
        let bare: BTreeMap<_, _> = numbers
            .map(|at| (self.columns[at].name.to_ascii_lowercase(), at))
            .collect();
        for ((stem, suffix), family) in &mut families {
            let name = stem.trim_end_matches(['.', '_', ' ', '-']);
            let is_repeat =
                VECTOR_NAMES.contains(&name) || (stem.ends_with('.') && family.len() > 1);
            if let Some(&at) = bare.get(name)
                && is_repeat
                && suffix.is_empty()
                && family.iter().all(|&(number, _)| number > 0)
            {
                family.push((0, at));
            }
        }
        let families = families.into_values().filter(|family| family.len() > 1);
        let in_order = families.map(|mut family| {
            family.sort_unstable();
            family.into_iter().map(|(_, at)| at).collect()
        });
        in_order.collect()
    }

    fn find(&self, flag: &'static str, name: &str) -> Result<usize, Fault> {
        let names = || self.columns.iter().map(|column| &column.name);
        let numbered = name.parse::<usize>().ok().and_then(|n| n.checked_sub(1));
        (names().position(|found| found == name))
            .or_else(|| names().position(|found| found.eq_ignore_ascii_case(name)))
            .or(numbered.filter(|&at| at < self.columns.len()))
            .ok_or_else(|| Fault::NoSuchColumn {
                flag,
                name: name.to_owned(),
                columns: self.list(),
            })
    }

    fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.columns.len()).filter(|&at| self.is_free[at])
    }

    fn named(&self, names: &[&str]) -> impl Iterator<Item = usize> {
        let matches = |found: &str| names.iter().any(|name| found.eq_ignore_ascii_case(name));
        self.iter()
            .filter(move |&at| matches(&self.columns[at].name))
    }

    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = usize> {
        self.iter().filter(move |&at| self.columns[at].kind == kind)
    }

    fn take(&mut self, taken: impl Iterator<Item = usize>) {
        taken.for_each(|at| self.is_free[at] = false);
    }

    fn key(&self, at: usize) -> String {
        match self.columns[at].name.as_str() {
            "" if at > 0 => made_up_name(at),
            name if INDEX_NAMES.contains(&name) => "index".to_owned(),
            name => name.to_owned(),
        }
    }

    fn spell(&self, vector: &VectorPlace) -> String {
        let name = |&at: &usize| excerpt(&self.columns[at].name);
        match vector.columns() {
            [first, .., last] => format!("columns {}..{}", name(first), name(last)),
            only => format!("column {:?}", only.iter().map(name).collect::<String>()),
        }
    }

    fn list(&self) -> String {
        let listed = self.columns.iter().take(NAMES_LISTED);
        let names = listed.map(|column| format!("{:?}", excerpt(&column.name)));
        let more = (self.columns.len() > NAMES_LISTED).then(|| "...".to_owned());
        names.chain(more).collect::<Vec<_>>().join(", ")
    }
}

/// Refuses a guessed run of columns with fractions that ends in what may be ids, labels or years.
pub(super) fn check_run(
    columns: &[Column],
    run: &[usize],
    is_whole: impl Fn(usize) -> bool,
    has_fractions: impl Fn(usize) -> bool,
) -> Result<(), RowFault> {
    let &[first, .., last] = run else {
        return Ok(());
    };
    let [cuts_first, cuts_last] = [first, last].map(is_whole);
    if !(cuts_first || cuts_last) || !run.iter().copied().any(has_fractions) {
        return Ok(());
    }
    let name = |at: usize| excerpt(&columns[at].name);
    let span = |first, last| format!("{}..{}", name(first), name(last)).into();
    Err(RowFault::WholeColumn {
        column: name(if cuts_first { first } else { last }).into(),
        without: span(
            first + usize::from(cuts_first),
            last - usize::from(cuts_last),
        ),
        with: span(first, last),
    })
}

pub(super) fn made_up_name(at: usize) -> String {
    format!("column_{}", at + 1)
}
