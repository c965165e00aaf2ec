//! Reads the shape of a table: its rows, its columns, and whether it holds data.

use dom_query::NodeRef;

/// Spans are honoured within this many columns.
const MAX_SPANNED: usize = 32;

/// Returns the table's own rows that have cells.
pub fn rows<'a>(table: NodeRef<'a>) -> Vec<NodeRef<'a>> {
    let children = table
        .children_it(false)
        .flat_map(|child| std::iter::once(child).chain(child.children_it(false)));
    children
        .filter(|row| row.has_name("tr") && cells(*row).next().is_some())
        .collect()
}

fn cells<'a>(row: NodeRef<'a>) -> impl Iterator<Item = NodeRef<'a>> {
    row.children_it(false)
        .filter(|cell| cell.has_name("td") || cell.has_name("th"))
}

/// Whether the table holds data. Otherwise it lays out a page, or holds blocks that a Markdown cell
/// cannot, and its cells become paragraphs.
pub fn holds_data(table: NodeRef) -> bool {
    let rows = rows(table);
    let is_presentation = table
        .attr("role")
        .is_some_and(|role| &*role == "presentation");
    let has_columns = rows.iter().any(|row| cells(*row).nth(1).is_some());
    if is_presentation || !has_columns || table.descendants_it().any(is_layout) {
        return false;
    }
    let all_cells = || rows.iter().flat_map(|row| cells(*row));
    let has_header = all_cells().any(|cell| cell.has_name("th"));
    has_header || all_cells().all(|cell| cell.normalized_char_count() < 1000)
}

fn is_layout(node: NodeRef) -> bool {
    match node.node_name().as_deref() {
        Some("table" | "h1" | "h2" | "h3") => true,
        Some("pre") => node.text().trim().contains('\n'),
        _ => false,
    }
}

/// Returns each row's cells in their columns, with `None` where another cell's span lies.
pub fn grid<'a>(rows: &[NodeRef<'a>]) -> Vec<Vec<Option<NodeRef<'a>>>> {
    // For each column, this is the first row that no cell above reaches into.
    let mut free_from = [0; MAX_SPANNED];
    let mut grid = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let mut columns = Vec::new();
        for cell in cells(*row) {
            while columns.len() < MAX_SPANNED && free_from[columns.len()] > index {
                columns.push(None);
            }
            let start = columns.len();
            let end = (start + span(cell, "colspan")).min(MAX_SPANNED);
            for free in free_from.iter_mut().take(end).skip(start) {
                *free = index + span(cell, "rowspan");
            }
            columns.push(Some(cell));
            columns.resize(end.max(start + 1), None);
        }
        grid.push(columns);
    }
    grid
}

fn span(cell: NodeRef, attribute: &str) -> usize {
    let given = cell
        .attr(attribute)
        .and_then(|span| span.parse::<u16>().ok());
    given.map_or(1, usize::from).max(1)
}
