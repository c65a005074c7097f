//! Saving a dataset as a recipe, and opening it again.

use batchwell::{
    Comparison, Condition, DType, ErrorKind, Join, Literal, Match, Patches, Recipe, Shares, Source,
    SplitOptions, View, Windows,
};

use crate::files::{Folder, integers};

fn reopened(recipe: &Recipe) -> Recipe {
    Recipe::from_json(&recipe.to_json().unwrap()).unwrap()
}

/// A recipe that uses every kind of step, over two files in `folder`.
fn with_every_step(folder: &Folder) -> Recipe {
    let rows: String = (0..30).map(|n| format!("{n};{n},5;row {n};{}\n", n % 2)).collect();
    let open = folder.open().cast("n", DType::I32).text(|text| text.separator = Some(';'));
    let open = open.text(|text| text.decimal = Some(','));
    let left =
        Recipe::open(&open, folder.write("a.csv", &format!("n;x;name;odd\n{rows}"))).unwrap();
    let right = folder.write("b.jsonl", "{\"odd\": 0, \"sign\": 1}\n{\"odd\": 1, \"sign\": -1}\n");
    let right = Recipe::open(&folder.open(), right).unwrap();

    let compare = |how, value| Condition::Compare("x".into(), how, Literal::Float(value));
    let condition = Condition::All(vec![
        compare(Comparison::Less, f64::INFINITY),
        compare(Comparison::GreaterOrEqual, 0.1 + 2.2),
        Condition::Matches("name".into(), Match::StartsWith, b"row".into()),
        Condition::Not(Condition::IsIn("n".into(), vec![5.into(), u64::MAX.into()]).into()),
    ]);
    let mut in_order = SplitOptions::default();
    in_order.shuffle = false;
    let views = [
        View::Pack(vec!["name".into()], None),
        View::Filter(condition),
        View::Slice(0..12),
        View::Split(Shares::Fractions(vec![1.0 / 3.0, 2.0 / 3.0]), in_order, 1),
        View::Select(vec![("m".into(), "n".into()), ("sign".into(), "sign".into())]),
        View::Windows(Windows::of_length(2).stride(2)),
        View::Patches(Patches::new([2]).seed(3)),
        View::Masked(vec![true, false, true, true]),
        View::Subset(vec![2, 0]),
    ];
    let joined = left.join(&right, ("odd", "odd"), Join::Left).unwrap();
    views.into_iter().fold(joined, |recipe, view| recipe.view(view).unwrap())
}

#[test]
fn options_and_views_are_repeated() {
    let folder = Folder::new();
    let recipe = reopened(&reopened(&with_every_step(&folder)));
    assert_eq!(integers(recipe.dataset(), "m"), [13, 14, 7, 8]);
    assert_eq!(integers(recipe.dataset(), "sign"), [-1, 1, -1, 1]);
}

/// The sample must never be regenerated: it stands for the recipes that users have saved.
#[test]
fn a_recipe_of_version_1_opens() {
    let folder = Folder::new();
    let fresh = with_every_step(&folder);
    let stored =
        include_str!("recipe_1.json").replace("FOLDER/", folder.path("").to_str().unwrap());
    let recipe = Recipe::from_json(&stored).unwrap();
    assert_eq!(integers(recipe.dataset(), "m"), integers(fresh.dataset(), "m"));
}

#[test]
fn new_files_are_ignored_and_changed_ones_are_stale() {
    let folder = Folder::new();
    let first = folder.write("1.csv", "n\n1\n2\n");
    let json = Recipe::open(&folder.open(), folder.path("*.csv")).unwrap().to_json().unwrap();
    folder.write("2.csv", "n\n3\n");
    assert_eq!(integers(Recipe::from_json(&json).unwrap().dataset(), "n"), [1, 2]);

    folder.write("1.csv", "n\n1\n20\n");
    let error = Recipe::from_json(&json).unwrap_err();
    assert_eq!((error.kind(), error.file()), (ErrorKind::Stale, first.to_str()));
}

#[test]
fn sources_side_by_side_and_edges_reopen() {
    let folder = Folder::new();
    let open = folder.open();
    folder.write("x1.csv", "x\n1\n");
    folder.write("x2.csv", "x\n2\n");
    let labels = folder.write("y.csv", "y\n3\n4\n");
    let parts = vec![("x".into(), folder.path("x*.csv").into()), ("y".into(), (&labels).into())];
    let both = reopened(&Recipe::open(&open, Source::Beside(parts)).unwrap());
    assert_eq!([integers(both.dataset(), "x"), integers(both.dataset(), "y")], [[1, 2], [3, 4]]);

    let reversed = Recipe::open(&open, &labels).unwrap().view(View::Subset(vec![1, 0])).unwrap();
    let beside = reopened(&Recipe::beside(&open, &[("x", &both), ("z", &reversed)]).unwrap());
    assert_eq!(integers(beside.dataset(), "z"), [4, 3]);

    let opened = Source::Beside(vec![("x".into(), Source::Dataset(both.dataset().clone()))]);
    assert_eq!(Recipe::open(&open, opened).unwrap_err().kind(), ErrorKind::Type);

    let edges = Recipe::edges(&open, vec![folder.write("g.txt", "0 1\n1 2\n")], &[]).unwrap();
    assert_eq!(integers(reopened(&edges).dataset(), "target"), [1, 2]);
}

#[test]
fn other_json_is_refused() {
    let newer = r#"{"version": 2, "identity": "", "recipe": "of another shape"}"#;
    assert!(Recipe::from_json(newer).unwrap_err().to_string().contains("newer batchwell"));
    assert_eq!(Recipe::from_json("[]").unwrap_err().kind(), ErrorKind::Value);
}
