; The roles that passes look for in a tree-sitter-cuda tree.

; An element of a list of declarations or statements. Any one can be deleted.
(translation_unit (_) @item)
(declaration_list (_) @item)
(field_declaration_list (_) @item)
(compound_statement (_) @item)
(case_statement ":" (_) @item)
(preproc_if "\n" (_) @item)
(preproc_ifdef name: (_) (_) @item)
(preproc_else (_) @item)
(ERROR [
  (declaration) (function_definition) (template_declaration) (expression_statement)
  (compound_statement) (if_statement) (for_statement) (while_statement) (return_statement)
] @item)

(expression) @expression

[(for_statement) (for_range_loop) (while_statement) (do_statement)] @loop

[(struct_specifier) (class_specifier) (union_specifier)] @class

; A name declared directly inside one of these is not seen outside it.
[
  (compound_statement)
  (for_statement)
  (for_range_loop)
  (if_statement)
  (while_statement)
  (switch_statement)
  (lambda_expression)
] @scope
