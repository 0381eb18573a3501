use std::fmt;
use std::ops::{BitAnd, BitOr, Sub};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The most members that one game holds.
pub const MAX_PLAYERS: usize = 250;

/// A member's number within its game.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct NodeId(pub u8);

impl NodeId {
    /// The number as an index.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A set of members. It iterates in order, and is sent as a bitmap no longer than its highest member needs.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct NodeSet([u64; 4]);

impl NodeSet {
    /// The set that holds only `id`.
    pub fn only(id: NodeId) -> Self {
        Self::default().with(id)
    }

    /// This set and `id`.
    pub fn with(mut self, id: NodeId) -> Self {
        self.insert(id);
        self
    }

    /// This set less `id`.
    pub fn without(mut self, id: NodeId) -> Self {
        self.remove(id);
        self
    }

    /// Adds `id`.
    pub fn insert(&mut self, id: NodeId) {
        self.0[id.index() / 64] |= 1 << (id.0 % 64);
    }

    /// Takes `id` out.
    pub fn remove(&mut self, id: NodeId) {
        self.0[id.index() / 64] &= !(1 << (id.0 % 64));
    }

    /// Whether `id` is in the set.
    pub fn contains(&self, id: NodeId) -> bool {
        self.0[id.index() / 64] >> (id.0 % 64) & 1 == 1
    }

    /// How many members it holds.
    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.0 == [0; 4]
    }

    /// The members, lowest first.
    pub fn iter(self) -> Members {
        Members(self)
    }
}

/// The members of a [`NodeSet`], lowest first.
#[derive(Clone)]
pub struct Members(NodeSet);

impl Iterator for Members {
    type Item = NodeId;

    #[inline]
    fn next(&mut self) -> Option<NodeId> {
        let (index, word) = self
            .0
            .0
            .iter_mut()
            .enumerate()
            .find(|(_, word)| **word != 0)?;
        let bit = word.trailing_zeros() as usize;
        *word &= *word - 1;
        Some(NodeId((index * 64 + bit) as u8))
    }
}

impl IntoIterator for NodeSet {
    type Item = NodeId;
    type IntoIter = Members;

    fn into_iter(self) -> Members {
        self.iter()
    }
}

impl FromIterator<NodeId> for NodeSet {
    fn from_iter<I: IntoIterator<Item = NodeId>>(ids: I) -> Self {
        ids.into_iter().fold(Self::default(), Self::with)
    }
}

impl BitAnd for NodeSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|i| self.0[i] & other.0[i]))
    }
}

impl BitOr for NodeSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|i| self.0[i] | other.0[i]))
    }
}

impl Sub for NodeSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(std::array::from_fn(|i| self.0[i] & !other.0[i]))
    }
}

impl fmt::Debug for NodeSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter().map(|id| id.0)).finish()
    }
}

impl Serialize for NodeSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let words = self.0.map(u64::to_le_bytes);
        let bytes = words.as_flattened();
        bytes[..bytes
            .iter()
            .rposition(|&byte| byte != 0)
            .map_or(0, |last| last + 1)]
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for NodeSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = smallvec::SmallVec::<u8, 32>::deserialize(deserializer)?;
        let mut words = [[0; 8]; 4];
        let room = words.as_flattened_mut().get_mut(..bytes.len());
        room.ok_or_else(|| de::Error::custom("a member set has at most 32 bytes"))?
            .copy_from_slice(&bytes);
        Ok(Self(words.map(u64::from_le_bytes)))
    }
}

/// A value for some of the members. It iterates in order, and no peer can grow it past 256 entries.
#[derive(Clone, Debug, PartialEq)]
pub struct PerNode<T>(Vec<Option<T>>);

impl<T> Default for PerNode<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> PerNode<T> {
    /// The value for `id`.
    pub fn get(&self, id: NodeId) -> Option<&T> {
        self.0.get(id.index())?.as_ref()
    }

    /// The value for `id`, to change.
    pub fn get_mut(&mut self, id: NodeId) -> Option<&mut T> {
        self.0.get_mut(id.index())?.as_mut()
    }

    /// The place for `id`'s value, filled or not.
    pub fn slot(&mut self, id: NodeId) -> &mut Option<T> {
        if self.0.len() <= id.index() {
            self.0.resize_with(id.index() + 1, || None);
        }
        &mut self.0[id.index()]
    }

    /// Sets the value for `id`.
    pub fn insert(&mut self, id: NodeId, value: T) {
        *self.slot(id) = Some(value);
    }

    /// Takes the value for `id` out.
    pub fn remove(&mut self, id: NodeId) -> Option<T> {
        self.0.get_mut(id.index())?.take()
    }

    /// Every member that has a value, with it.
    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &T)> + Clone {
        self.0
            .iter()
            .enumerate()
            .filter_map(|(id, value)| Some((NodeId(id as u8), value.as_ref()?)))
    }

    /// Every member that has a value, with it to change.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (NodeId, &mut T)> {
        self.0
            .iter_mut()
            .enumerate()
            .filter_map(|(id, value)| Some((NodeId(id as u8), value.as_mut()?)))
    }

    /// The members whose value passes `test`.
    pub fn select(&self, test: impl Fn(&T) -> bool) -> NodeSet {
        self.iter()
            .filter(|(_, value)| test(value))
            .map(|(id, _)| id)
            .collect()
    }
}

impl<T> FromIterator<(NodeId, T)> for PerNode<T> {
    fn from_iter<I: IntoIterator<Item = (NodeId, T)>>(entries: I) -> Self {
        let mut map = Self::default();
        for (id, value) in entries {
            map.insert(id, value);
        }
        map
    }
}

/// Sent as the set of members, then their values in order.
impl<T: Serialize> Serialize for PerNode<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (
            self.select(|_| true),
            self.0.iter().flatten().collect::<Vec<_>>(),
        )
            .serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for PerNode<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (ids, values) = <(NodeSet, Vec<T>)>::deserialize(deserializer)?;
        if ids.len() != values.len() {
            return Err(de::Error::custom("one value is needed for each member"));
        }
        Ok(ids.iter().zip(values).collect())
    }
}
